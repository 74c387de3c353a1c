// What openib does when the provider or the system refuses it a verb, memory or a thread.
#include <fstream>
#include <thread>

#include "tests/rdma/workload.hpp"
#include "tests/support/bad_buffer.hpp"
#include "tests/support/says.hpp"

namespace ferry::test {
namespace {

// Limits the guest's pids cgroup, which binds root too, for as long as it exists.
class ThreadLimit {
public:
    ThreadLimit() {
        shell(
            "test -d /run/cgroup || { mkdir /run/cgroup && mount -t cgroup2 none /run/cgroup &&"
            " echo +pids >/run/cgroup/cgroup.subtree_control && mkdir /run/cgroup/test; }");
        write("cgroup.procs", "0");
    }
    ThreadLimit(const ThreadLimit&) = delete;
    ThreadLimit& operator=(const ThreadLimit&) = delete;
    ~ThreadLimit() { write("pids.max", "max"); }

    void set(unsigned threads) const { write("pids.max", std::to_string(threads)); }
    [[nodiscard]] unsigned in_use() const {
        unsigned threads = 0;
        std::ifstream(folder_ + "pids.current") >> threads;
        return threads;
    }

private:
    void write(const char* file, const std::string& value) const {
        CHECK(std::ofstream(folder_ + file) << value << std::flush);
    }

    std::string folder_ = "/run/cgroup/test/";
};

// What a context that demands openib says if it cannot open, or nothing if it can.
std::string why_open_fails() {
    Job job(2);
    try {
        job.open(0, {{"btl", "openib"}, {"btl_openib_if_include", "rxe0"}});
    } catch (const Error&) {
        return job.log(0);
    }
    return "";
}

}  // namespace

TEST_CASE("a provider that refuses much inline data without setting errno is given less") {
    Shim shim({.max_inline = GENERATE(96U, 0U)});
    Workload work("openib");
    for (int turn = 0; turn < 3; ++turn) work.round();
    CHECK(shim.refusals > 0);
    CHECK(work.end().empty());
}

TEST_CASE("a verb that fails at open without setting errno is not blamed on an earlier error") {
    Shim shim;
    const char* verb =
        GENERATE("ibv_get_device_list", "ibv_open_device", "ibv_query_device", "ibv_alloc_pd",
                 "ibv_create_comp_channel", "ibv_create_cq", "ibv_create_srq");
    CAPTURE(verb);
    shim.failing_verb = verb;
    CHECK_THAT(why_open_fails(), Contains("Input/output error"));
}

TEST_CASE("puts and gets whose buffers cannot be pinned go as sends") {
    Shim shim;
    Workload work("openib");
    shim.pin_error = GENERATE(ENOMEM, EFAULT);
    for (int turn = 0; turn < 3; ++turn) work.round();
    CHECK(shim.refusals >= 2);
    CHECK(work.peer().counters().resumes == 0);
    CHECK(work.end().empty());
}

TEST_CASE("a provider that has no memory for a request fails the put with that reason") {
    Shim shim;
    Workload work("openib");
    work.round();
    shim.send_error = -ENOMEM;  // Some providers negate it.
    const auto out = pattern(1000, 1);
    Request request;
    work.peer().put(out, work.key, 8, request);
    CHECK(work.job[0].finish(request) == FERRY_NO_RESOURCES);
    CHECK(work.peer().counters().resumes == 0);
    CHECK(work.job.run_until([&] { return !work.job.log(0).empty(); }));
    CHECK(says(work.job.log(0), "channel-out-of-memory"));
    shim.send_error = 0;
}

TEST_CASE("a send or put or get that runs past its buffer ends in a segmentation fault") {
    enum class Kind { send, put, get };
    // Inline, copied through a buffer, and pinned.
    const auto [kind, size] = GENERATE(table<Kind, std::size_t>({{Kind::send, 20'000},
                                                                 {Kind::put, 100},
                                                                 {Kind::get, 20'000},
                                                                 {Kind::put, 300'000},
                                                                 {Kind::get, 300'000}}));
    CAPTURE(int(kind), size);
    const auto transfer = [kind = kind](std::span<std::byte> local) {
        Workload work("openib");
        work.round();
        Request request;
        if (kind == Kind::send) work.job[0].send(work.peer(), 1, local);
        if (kind == Kind::put) work.peer().put(local, work.key, 8, request);
        if (kind == Kind::get) work.peer().get(local, work.key, 8, request);
        if (kind != Kind::send) work.job.run_until([&] { return request.finished(); });
    };
    CHECK(signal_from_bad_buffer(size, transfer) == SIGSEGV);
}

TEST_CASE("links are made and remade when no thread can be started after open") {
    const bool links_first = GENERATE(true, false);
    const ThreadLimit limit;
    Shim shim;
    Workload work("openib", {"10", "10"});
    if (links_first) work.round();
    limit.set(0);
    REQUIRE_THROWS(std::thread([] {}).join());
    work.round();
    REQUIRE(shim.fail_a_queue_pair(0));
    work.round();
    CHECK(work.peer().counters().resumes > 0);
    CHECK(work.end().empty());
}

TEST_CASE("threads that openib cannot have at open are named with their limits") {
    const ThreadLimit limit;
    unsigned blamed_on_openib = 0;
    for (unsigned threads = 1;; ++threads) {
        REQUIRE(threads < 10);
        REQUIRE(eventually([&] { return limit.in_use() == 1; }));
        limit.set(threads);
        const std::string why = why_open_fails();
        if (why.empty()) break;
        CHECK_THAT(why, Contains("ulimit -u") && Contains("pids cgroup"));
        blamed_on_openib += why.find("openib cannot be used") != std::string::npos ? 1 : 0;
    }
    CHECK(blamed_on_openib == 2);
}

TEST_CASE("a peer whose address does not resolve holds up no other and many fail together") {
    Shim shim;
    Job job(5);
    for (std::uint32_t rank = 0; rank < 5; ++rank)
        job.open(rank, {{"btl", "openib"}, {"btl_openib_if_include", rank == 0 ? "rxe1" : "rxe2"}});
    const auto link = [&](std::uint32_t rank) {
        REQUIRE(job.run_until([&] { return job[0].endpoint(rank).connect() == FERRY_DONE; }));
    };
    {
        const Shim::Hold resolution(shim, "ibv_modify_qp", "rxe1");
        link(1);
        REQUIRE(eventually([&] { return shim.held == 1; }));
        shim.held_device = "";
        REQUIRE(deliver(job, 0, 2) == FERRY_DONE);

        shim.held_device = "rxe1";
        link(3);
        REQUIRE(eventually([&] { return shim.held == 2; }));
        link(4);
        std::this_thread::sleep_for(2100ms);  // The fault: resolution takes this long to fail.
    }
    for (const std::uint32_t rank : {1U, 3U, 4U}) {
        REQUIRE(deliver(job, 0, rank) == FERRY_DONE);
        CHECK(job[0].endpoint(rank).counters().resumes > 0);
    }
    CHECK(shim.held == 2);
}

}  // namespace ferry::test
