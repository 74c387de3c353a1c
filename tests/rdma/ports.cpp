// Several ports, and the ways from RDMA to tcp and back.
#include <numeric>
#include <thread>

#include "tests/rdma/workload.hpp"

namespace ferry::test {
namespace {

// Takes a wire's ports down for as long as it exists.
class PulledCable {
public:
    explicit PulledCable(int wire) : wire_(wire) { set("down", "DOWN"); }
    PulledCable(const PulledCable&) = delete;
    PulledCable& operator=(const PulledCable&) = delete;
    ~PulledCable() { set("up", "ACTIVE"); }

private:
    void set(const std::string& link, const std::string& port) const {
        const std::string command = "ip link set wire" + std::to_string(wire_) + " " + link +
                                    "; until grep -q " + port + " /sys/class/infiniband/rxe" +
                                    std::to_string(wire_ + 1) +
                                    "/ports/1/state; do sleep 0.1; done";
        CHECK(std::system(command.c_str()) == 0);
    }

    int wire_;
};

struct TwoWires : Workload {
    explicit TwoWires(Shim& counting)
        : Workload([](std::uint32_t rank) {
              return Settings{{"btl", "openib,tcp"},
                              {"btl_base_connect_timeout", "8"},
                              {"btl_openib_if_include", rank == 0 ? "rxe1,rxe3" : "rxe2,rxe4"}};
          }),
          shim(counting) {}

    // Returns the bytes that rxe1 and rxe3 were given for it.
    std::array<std::size_t, 2> large_put(const std::function<void()>& meanwhile = [] {}) {
        const auto posted = [this] {
            const std::lock_guard lock(shim.mutex);
            return std::array{shim.rdma_bytes["rxe1"], shim.rdma_bytes["rxe3"]};
        };
        const auto before = posted();
        const auto out = pattern(memory.size(), ++puts);
        Request request;
        peer().put(out, region.key(), 0, request);
        meanwhile();
        REQUIRE(job.run_until([&] { return request.finished(); }));
        REQUIRE(request.status() == FERRY_DONE);
        REQUIRE((memory == out));
        return {posted()[0] - before[0], posted()[1] - before[1]};
    }
    bool uses_both() {
        return eventually([this] { return std::ranges::min(large_put()) > memory.size() / 8; });
    }

    Shim& shim;
    std::vector<std::byte> memory = std::vector<std::byte>(3'000'000);
    Region region = job[1].expose(memory);
    std::uint64_t puts = 0;
};

}  // namespace

TEST_CASE("a large put goes by RDMA over both pairs of ports, and survives the loss of either") {
    const int wire = GENERATE(1, 3);
    CAPTURE(wire);
    Shim shim;
    TwoWires work(shim);
    REQUIRE(work.uses_both());
    CHECK(work.peer().counters().striped_bytes > 0);
    {
        std::optional<PulledCable> cable;
        work.large_put([&] { cable.emplace(wire); });
        work.round();
        CHECK(
            eventually([&] { return work.large_put()[wire == 1 ? 1 : 0] >= work.memory.size(); }));
        CHECK(work.component() == "openib");
    }
    CHECK(work.uses_both());
    work.region.release();
    CHECK(work.end().find("goes by tcp") == std::string::npos);
}

TEST_CASE("one line names a pair of ports that stays down") {
    Shim shim;
    TwoWires work(shim);
    REQUIRE(work.uses_both());
    const PulledCable cable(3);
    REQUIRE(
        eventually([&] { return work.large_put(), !(work.job.log(0) + work.job.log(1)).empty(); }));
    work.region.release();
    const std::string said = work.end();
    CHECK((says(said, "rail-lost") && std::ranges::count(said, '\n') == 1));
    CHECK_THAT(said, Contains("rxe3:1") && Contains("rxe4:1"));
}

TEST_CASE("a first link is made over the pair of ports that is still up") {
    const int wire = GENERATE(1, 3);
    Shim shim;
    TwoWires work(shim);
    const PulledCable cable(wire);
    work.round();
    CHECK(work.component() == "openib");
    work.region.release();
    CHECK(work.end().find("goes by tcp") == std::string::npos);
}

TEST_CASE("traffic moves to tcp while the only port is down for 20 s, and then returns") {
    Shim shim;
    Workload work("openib,tcp");
    work.round();
    REQUIRE(work.component() == "openib");
    {
        const auto ends = std::chrono::steady_clock::now() + 20s;
        std::optional<PulledCable> cable;
        work.round([&] { cable.emplace(1); });
        work.round();
        REQUIRE(work.component() == "tcp");
        const std::uint64_t resumes = work.peer().counters().resumes;
        for (; std::chrono::steady_clock::now() < ends; std::this_thread::sleep_for(200ms))
            work.round();
        CHECK(work.peer().counters().resumes == resumes);
    }
    REQUIRE(eventually([&] { return work.round(), work.component() == "openib"; }));
    shim.rdma_posts = 0;
    for (int turn = 0; turn < 3; ++turn) work.round();
    CHECK(shim.rdma_posts >= 6);
    const std::string said = work.end();
    CHECK_THAT(said, Contains("the port is down"));
    CHECK(std::ranges::count(said, '\n') == 1);
}

TEST_CASE("trying a path that drops everything does not hold up the session on tcp") {
    Shim shim;
    Workload work("openib,tcp");
    {
        const LossyWire wire("100%");
        work.round();
        REQUIRE(work.component() == "tcp");
        const std::uint64_t resumes = work.peer().counters().resumes;
        const unsigned enough = shim.destroyed + 2;
        REQUIRE(eventually([&] { return work.round(), shim.destroyed >= enough; }));
        CHECK(work.peer().counters().resumes == resumes);
    }
    CHECK(eventually([&] { return work.round(), work.component() == "openib"; }));
    CHECK_THAT(work.end(), Contains("completion status 12 (transport retry counter exceeded)"));
}

TEST_CASE("the line about tcp names the verb that failed and its errno") {
    const auto [verb, words] = GENERATE(table<const char*, std::string>(
        {{"ibv_create_qp", "ibv_create_qp: Input/output error"},
         {"ibv_modify_qp", "ibv_modify_qp to RTR: Connection timed out"}}));
    Shim shim;
    shim.failing_verb = verb;
    Workload work("openib,tcp");
    CHECK_THAT(work.end_with_one_line_about_tcp(), Contains(words) && Contains("rxe"));
}

TEST_CASE("a host with a port says so when its peer has none") {
    Workload work([](std::uint32_t rank) {
        return rank == 0 ? Settings{{"btl", "openib,tcp"}, {"btl_openib_if_include", "rxe1"}}
                         : Settings{{"btl", "tcp"}};
    });
    CHECK_THAT(work.end_with_one_line_about_tcp(), Contains("the peer does not use it"));
}

TEST_CASE("with 8 queue pairs a rank exchanges messages with 32 peers, all over RDMA") {
    constexpr std::uint32_t peers = 32;
    Shim shim;
    if (GENERATE(true, false)) {
        shim.stated_max_qp = 8;
    } else {
        shim.queue_pairs_granted = 8;  // As when other jobs have taken the rest.
    }
    Job job(peers + 1);
    job.open_all({{"btl", "openib,tcp"}, {"btl_openib_if_include", "rxe0"}});
    exchange_with_all(job, peers, 2);
    CHECK(shim.most_queue_pairs == 8);
    for (std::uint32_t rank = 1; rank <= peers; ++rank) {
        CHECK(job[0].endpoint(rank).counters().component == std::string("openib"));
        CHECK(job.log(rank).empty());
    }
    CHECK(job.close(0) == FERRY_DONE);
    CHECK(job.log(0).empty());
}

TEST_CASE("a newcomer gets a queue pair though every other peer keeps its own busy") {
    constexpr std::uint32_t busy = 3;
    Job job(busy + 2);
    job.open_all({{"btl", "openib"},
                  {"btl_openib_if_include", "rxe0"},
                  {"btl_openib_max_queue_pairs", "3"}});
    std::uint64_t word = 0;
    const Region region = job[0].expose(std::as_writable_bytes(std::span(&word, 1)));
    std::array<Request, busy + 2> requests;
    std::array<std::uint64_t, busy + 2> additions{};
    const auto keep_adding = [&](std::uint32_t ranks, std::uint64_t each) {
        REQUIRE(job.run_until([&] {
            for (std::uint32_t rank = 1; rank <= ranks; ++rank) {
                if (additions[rank] > 0 && !requests[rank].finished()) continue;
                job[rank].endpoint(0).atomic({FERRY_ADD, 8, 1, 0}, nullptr, region.key(), 0,
                                             requests[rank]);
                ++additions[rank];
            }
            return std::ranges::min(std::span(additions).subspan(1, ranks)) > each;
        }));
    };
    keep_adding(busy, 2);
    keep_adding(busy + 1, 20);
    REQUIRE(job.run_until([&] {
        return std::all_of(requests.begin() + 1, requests.end(), std::mem_fn(&Request::finished));
    }));
    CHECK(std::atomic_ref(word).load() ==
          std::accumulate(additions.begin(), additions.end(), std::uint64_t{0}));
}

TEST_CASE("the root of a gather has several receive buffers for each peer") {
    constexpr std::uint32_t peers = 16;
    Shim shim;
    Job job(peers + 1);
    job.open_all({{"btl", "openib"}, {"btl_openib_if_include", "rxe0"}});
    exchange_with_all(job, peers, 1);
    const std::lock_guard lock(shim.mutex);
    std::multiset<std::size_t> counts;
    for (const auto& [queue, buffers] : shim.receive_buffers) counts.insert(buffers.size());
    CHECK(counts.count(128) == peers);
    CHECK(*counts.rbegin() == 128 + 4 * peers);
}

}  // namespace ferry::test
