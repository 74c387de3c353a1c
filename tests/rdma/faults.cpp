// Two ranks on the two ends of the guest's wire, whose queue pairs and wire are then spoilt.
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "tests/support/catch.hpp"
#include "tests/support/job.hpp"
#include "tests/support/pattern.hpp"
#include "tests/support/says.hpp"

namespace {

std::mutex mutex;
std::set<ibv_qp*> queue_pairs;
std::map<ibv_qp*, std::uint32_t> stuck_numbers;
std::atomic<std::size_t> registered_bytes = 0;
enum class Numbers { fresh, stuck_at_first, stuck_at_second };
std::atomic<Numbers> sequence_numbers = Numbers::fresh;
std::atomic<bool> overstates_in_error = false;

template <typename Function>
Function* real(Function* /*ours*/, const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

// The plugin's calls pass through these on their way to libibverbs.
ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
    ibv_qp* made = real(ibv_create_qp, __func__)(pd, qp_init_attr);
    const std::lock_guard lock(mutex);
    if (made != nullptr) queue_pairs.insert(made);
    return made;
}

int ibv_destroy_qp(ibv_qp* qp) {
    std::unique_lock lock(mutex);
    queue_pairs.erase(qp);
    stuck_numbers.erase(qp);
    lock.unlock();
    return real(ibv_destroy_qp, __func__)(qp);
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask, ibv_qp_init_attr* init_attr) {
    const int error = real(ibv_query_qp, __func__)(qp, attr, attr_mask, init_attr);
    if (sequence_numbers != Numbers::fresh) {
        const std::lock_guard lock(mutex);
        const std::uint32_t ahead = sequence_numbers == Numbers::stuck_at_second ? 1 : 0;
        attr->rq_psn = stuck_numbers.try_emplace(qp, attr->rq_psn + ahead).first->second;
    }
    if (overstates_in_error && qp->state != IBV_QPS_RTS) attr->rq_psn += 100'000;
    return error;
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova, unsigned access) {
    registered_bytes += length;
    return real(ibv_reg_mr_iova2, __func__)(pd, addr, length, iova, access);
}

namespace ferry::test {
namespace {

void shell(const std::string& command) {
    REQUIRE(std::system(command.c_str()) == 0);
}

std::uint64_t counter(const char* name) {
    std::uint64_t total = 0;
    for (const std::string device : {"rxe1", "rxe2"}) {
        std::uint64_t count = 0;
        std::ifstream("/sys/class/infiniband/" + device + "/ports/1/hw_counters/" + name) >> count;
        total += count;
    }
    return total;
}

// False if none was working.
bool fail_a_queue_pair(std::size_t which) {
    const std::lock_guard lock(mutex);
    if (queue_pairs.empty()) return false;
    ibv_qp* chosen = *std::next(queue_pairs.begin(), long(which % queue_pairs.size()));
    ibv_qp_attr error{.qp_state = IBV_QPS_ERR};
    return chosen->state == IBV_QPS_RTS && ibv_modify_qp(chosen, &error, IBV_QP_STATE) == 0;
}

// It is whole again when this goes.
struct SpoiltWire {
    explicit SpoiltWire(const std::string& loss, const std::string& senders = "wire1 wire2")
        : each("for wire in " + senders + "; do tc qdisc ") {
        shell(each + "add dev $wire root netem loss " + loss + "; done");
    }
    SpoiltWire(const SpoiltWire&) = delete;
    SpoiltWire& operator=(const SpoiltWire&) = delete;
    ~SpoiltWire() { CHECK(std::system((each + "del dev $wire root; done").c_str()) == 0); }

    std::string each;
};

// Messages both ways, with additions, puts and gets on rank 1's region.
class Workload {
public:
    explicit Workload(const std::string& components, const std::string& deadline = "30") {
        for (std::uint32_t rank = 0; rank < 2; ++rank) {
            job.open(rank, {{"btl", components},
                            {"btl_base_connect_timeout", deadline},
                            {"btl_openib_if_include", rank == 0 ? "rxe1" : "rxe2:1"}});
        }
        there_.emplace(job[1]);
        back_.emplace(job[0]);
        region_ = job[1].expose(memory_);
        key = region_.key();
    }

    Endpoint peer() { return job[0].endpoint(1); }

    // `meanwhile` runs while all of it is under way.
    void round(const std::function<void()>& meanwhile = [] {}) {
        const auto out = pattern(std::array{100U, 20'000U, 300'001U}[rounds_ % 3], rounds_);
        std::vector<std::byte> back(out.size());
        std::uint64_t before = 0;
        std::array<Request, 2> requests;
        const auto finish = [&] {
            REQUIRE(
                job.run_until([&] { return requests[0].finished() && requests[1].finished(); }));
            REQUIRE((requests[0].status() == FERRY_DONE && requests[1].status() == FERRY_DONE));
        };
        peer().put(out, key, 8, requests[0]);
        peer().atomic({FERRY_ADD, 8, 1, 0}, &before, key, 0, requests[1]);
        REQUIRE(there_->send(peer(), there_->sent() + 20) >= 0);
        REQUIRE(back_->send(job[1].endpoint(0), back_->sent() + 20) >= 0);
        meanwhile();
        finish();
        REQUIRE(before == rounds_++);
        peer().get(back, key, 8, requests[0]);
        finish();
        REQUIRE((back == out));
    }

    // Returns what the ranks have said.
    std::string end() {
        REQUIRE(job.run_until([&] {
            return there_->received() >= there_->sent() && back_->received() >= back_->sent();
        }));
        CHECK(std::atomic_ref(*reinterpret_cast<std::uint64_t*>(memory_.data())).load() == rounds_);
        region_.release();
        CHECK(job.close(0) == FERRY_DONE);
        CHECK(job.close(1) == FERRY_DONE);
        CHECK(there_->received() + back_->received() == there_->sent() + back_->sent());
        CHECK(there_->wrong() + back_->wrong() == 0);
        return job.log(0) + job.log(1);
    }

    Job job{2};
    Key key{};

private:
    std::vector<std::byte> memory_ = std::vector<std::byte>(400'000);
    std::optional<Series> there_;
    std::optional<Series> back_;
    Region region_;
    std::uint64_t rounds_ = 0;
};

void expect_one_line_about_tcp(Workload& work) {
    for (int turn = 0; turn < 6; ++turn) work.round();
    CHECK(work.peer().counters().component == std::string("tcp"));
    const std::string said = work.end();
    CHECK(says(said, "fell-back"));
    CHECK_THAT(said, Contains("goes by tcp, since openib does not work"));
    CHECK(std::count(said.begin(), said.end(), '\n') == 1);
}

}  // namespace

TEST_CASE("ports with other MTUs and GID indices meet") {
    const std::uint64_t packets = counter("sent_pkts");
    Workload work("openib");
    for (int turn = 0; turn < 3; ++turn) work.round();
    CHECK(work.peer().counters().resumes == 0);
    CHECK(work.end().empty());
    CHECK(counter("sent_pkts") - packets > 2 * 300'000 / 2048);
}

TEST_CASE("queue pairs that are forced into error during traffic lose nothing") {
    Workload work("openib");
    std::size_t failed = 0;
    for (std::size_t turn = 0; failed < 20; ++turn) {
        work.round();
        work.round([&] { failed += fail_a_queue_pair(turn) ? 1 : 0; });
    }
    work.round();
    CHECK(work.peer().counters().resumes >= 15);
    CHECK(work.end().empty());
}

TEST_CASE("no byte of a put lands twice when its queue pair fails") {
    // With no acknowledgement, soft-RoCE stops after 128 packets, which is part of the larger put.
    const std::size_t size = GENERATE(as<std::size_t>(), 1000, 3'000'000);
    const auto numbers =
        GENERATE(Numbers::fresh, Numbers::stuck_at_first, Numbers::stuck_at_second);
    CAPTURE(size, numbers);
    sequence_numbers = numbers;
    Workload work("openib");
    std::vector<std::byte> memory(size);
    const Region region = work.job[1].expose(memory);
    work.round();
    const std::vector<std::byte> out(size, std::byte{1});
    const auto landed = [&] { return std::size_t(std::ranges::count(memory, std::byte{1})); };
    const std::uint64_t sends = counter("rdma_recvs");

    Request request;
    std::size_t before_break = 0;
    {
        const SpoiltWire acknowledgements("100%", "wire2");
        work.peer().put(out, region.key(), 0, request);
        if (size > 1000) {  // So far takes six sends. New links add theirs only after the break.
            REQUIRE(work.job.run_until([&] { return memory[200'000] == std::byte{1}; }));
            CHECK((counter("rdma_recvs") - sends >= 6) == (numbers != Numbers::fresh));
        }
        REQUIRE(work.job.run_until([&] { return work.peer().counters().resumes > 0; }));
        REQUIRE(work.job.run_until([&] { return work.job[1].endpoint(0).counters().resumes > 0; }));
        REQUIRE_FALSE(request.finished());
        before_break = landed();
        std::ranges::fill(memory, std::byte{});
    }
    CHECK(before_break >= 1000);
    CHECK((before_break < size) == (size > 1000));
    REQUIRE(work.job.run_until([&] { return request.finished(); }));
    CHECK(request.status() == FERRY_DONE);
    CHECK(landed() == size - before_break);
    CHECK(std::size_t(std::ranges::find(memory, std::byte{1}) - memory.begin()) == before_break);
    sequence_numbers = Numbers::fresh;
}

TEST_CASE("a device that claims more packets than were sent loses no byte") {
    Workload work("openib");
    work.round();
    overstates_in_error = true;
    std::optional<SpoiltWire> wire(std::in_place, "100%");
    work.round([&] {
        REQUIRE(work.job.run_until([&] { return work.peer().counters().resumes > 0; }));
        wire.reset();
    });
    overstates_in_error = false;
    CHECK(work.end().empty());
}

TEST_CASE("a wire that loses one packet in twenty loses nothing") {
    Workload work("openib");
    const std::uint64_t gaps = counter("out_of_seq_request");
    const SpoiltWire wire("5%");
    for (int turn = 0; turn < 6; ++turn) work.round();
    CHECK(counter("out_of_seq_request") > gaps);
    CHECK(work.end().empty());
}

TEST_CASE("when the wire drops everything for good the session and its keys go on over tcp") {
    Workload work("openib,tcp");
    work.round();
    REQUIRE(work.peer().counters().component == std::string("openib"));
    std::optional<SpoiltWire> wire;
    work.round([&] { wire.emplace("100%"); });
    expect_one_line_about_tcp(work);
}

TEST_CASE("when a port goes down for good the session and its keys go on over tcp") {
    Workload work("openib,tcp");
    work.round();
    REQUIRE(work.peer().counters().component == std::string("openib"));
    work.round([] { shell("ip link set wire1 down"); });
    work.round();
    // The device's event has told the ranks, so they turn each other's dials down.
    CHECK(work.peer().counters().retries + work.job[1].endpoint(0).counters().retries > 0);
    expect_one_line_about_tcp(work);
    shell(
        "ip link set wire1 up; until grep -q ACTIVE /sys/class/infiniband/rxe2/ports/1/state; do "
        "sleep 0.1; done");
}

TEST_CASE("a path that never works carries no data and is named when there is no other") {
    const SpoiltWire wire("100%");
    Workload work("openib", "5");
    CHECK(deliver(work.job, 0, 1) < 0);
    CHECK(work.job[1].endpoint(0).counters().messages_received == 0);
    work.job[0].wait(std::chrono::milliseconds(0));
    CHECK_THAT(work.job.log(0),
               Contains("RDMA between them does not work") || Contains("has given up"));
}

TEST_CASE("an access error fails that one operation and it is not resent") {
    Workload work("openib");
    std::vector<std::byte> memory(100'000);
    const Key stale = work.job[1].expose(memory).key();
    const Region reused = work.job[1].expose(memory);
    work.round();
    const auto out = pattern(memory.size(), 1);
    Request refused;
    work.round([&] { work.peer().put(out, stale, 0, refused); });
    REQUIRE(work.job.run_until([&] { return refused.finished(); }));
    CHECK(refused.status() == FERRY_BAD_KEY);
    for (int turn = 0; turn < 3; ++turn) work.round();
    CHECK(work.peer().counters().resumes == 1);
    CHECK((memory == std::vector<std::byte>(memory.size())));
}

TEST_CASE("a put and a get between regions are neither copied nor pinned again") {
    Workload work("openib");
    std::vector<std::byte> local = pattern(300'000, 1);
    const Region region = work.job[0].expose(local);
    work.round();
    const std::uint64_t sends = counter("rdma_recvs");
    const std::size_t pinned = registered_bytes;
    Request request;
    work.peer().put(local, work.key, 8, request);
    REQUIRE(work.job[0].finish(request) == FERRY_DONE);
    std::ranges::fill(local, std::byte{});
    work.peer().get(local, work.key, 8, request);
    REQUIRE(work.job[0].finish(request) == FERRY_DONE);
    CHECK(matches(local, local.size(), 1));
    // Acks of the round's messages. Copying would take 18.
    CHECK(counter("rdma_recvs") - sends < 8);
    CHECK(registered_bytes == pinned);
}

TEST_CASE("memory that is unmapped and whose address is reused is never stale") {
    constexpr std::size_t size = 200'000;
    Workload work("openib");
    const auto map = [](void* at) {
        const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at == nullptr ? 0 : MAP_FIXED);
        return std::span(
            static_cast<std::byte*>(mmap(at, size, PROT_READ | PROT_WRITE, flags, -1, 0)), size);
    };
    const auto from = map(nullptr);
    const auto into = map(nullptr);
    for (std::uint64_t turn = 0; turn < 3; ++turn) {
        fill(map(from.data()), turn);
        const Region region = work.job[1].expose(map(into.data()));
        Request request;
        work.peer().put(from, region.key(), 0, request);
        REQUIRE(work.job[0].finish(request) == FERRY_DONE);
        REQUIRE(matches(into, size, turn));
    }
}

TEST_CASE("the child of a fork holds none of the device's descriptors") {
    const auto held = [] {
        return std::count_if(
            std::filesystem::directory_iterator("/proc/self/fd"), {}, [](const auto& entry) {
                std::error_code gone;
                return std::filesystem::read_symlink(entry, gone).native().find("infiniband") !=
                       std::string::npos;
            });
    };
    Workload work("openib");
    work.round([&] {
        CHECK(held() == 6);
        CHECK(in_child([&] { return held() == 0; }));
    });
    CHECK(work.end().empty());
}

TEST_CASE("registered memory does not grow with the number of peers") {
    Job job(9);
    job.open_all({{"btl", "openib"}, {"btl_openib_if_include", "rxe0"}});
    const auto pinned = [] {
        std::string word;
        std::ifstream status("/proc/self/status");
        while (status >> word && word != "VmPin:") {
        }
        status >> word;
        return std::stoul(word);
    };
    const std::size_t before = pinned();
    REQUIRE(before > 0);
    for (std::uint32_t rank = 1; rank < 9; ++rank) REQUIRE(deliver(job, rank, 0) == FERRY_DONE);
    CHECK(pinned() == before);
}

}  // namespace ferry::test
