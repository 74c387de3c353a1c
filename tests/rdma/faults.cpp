// Two ranks on the two ends of the guest's wire, with queue pair errors and packet loss.
#include <filesystem>
#include <fstream>

#include "tests/rdma/workload.hpp"
#include "tests/support/says.hpp"

namespace ferry::test {
namespace {

std::uint64_t counter(const char* name) {
    std::uint64_t total = 0;
    for (const std::string device : {"rxe1", "rxe2"}) {
        std::uint64_t count = 0;
        std::ifstream("/sys/class/infiniband/" + device + "/ports/1/hw_counters/" + name) >> count;
        total += count;
    }
    return total;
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
    Shim shim;
    Workload work("openib");
    std::size_t failed = 0;
    for (std::size_t turn = 0; failed < 20; ++turn) {
        work.round();
        work.round([&] { failed += shim.fail_a_queue_pair(turn) ? 1 : 0; });
    }
    work.round();
    CHECK(work.peer().counters().resumes >= 15);
    CHECK(work.end().empty());
}

TEST_CASE("a put that has landed in part when its queue pair fails is resent") {
    // With no acknowledgement, soft-RoCE stops after 128 packets, which is part of the larger put.
    const std::size_t size = GENERATE(as<std::size_t>(), 1000, 3'000'000);
    CAPTURE(size);
    Workload work("openib");
    std::vector<std::byte> memory(size);
    const Region region = work.job[1].expose(memory);
    work.round();
    const std::vector<std::byte> out(size, std::byte{1});

    Request request;
    {
        const LossyWire acknowledgements("100%", "wire2");
        work.peer().put(out, region.key(), 0, request);
        REQUIRE(work.job.run_until([&] { return work.peer().counters().resumes > 0; }));
        REQUIRE(work.job.run_until([&] { return work.job[1].endpoint(0).counters().resumes > 0; }));
        REQUIRE_FALSE(request.finished());
        CHECK(memory[999] == std::byte{1});
        CHECK((memory != out) == (size > 1000));
        std::ranges::fill(memory, std::byte{});
    }
    REQUIRE(work.job.run_until([&] { return request.finished(); }));
    CHECK(request.status() == FERRY_DONE);
    CHECK((memory == out));
}

TEST_CASE("a device whose sequence number runs ahead of what has landed loses no byte") {
    Shim shim;
    Workload work("openib");
    work.round();
    shim.overstated_packets = 5;  // Of the 10 in the next round's put.
    std::optional<LossyWire> wire(std::in_place, "100%");
    work.round([&] {
        REQUIRE(work.job.run_until([&] { return work.peer().counters().resumes > 0; }));
        wire.reset();
    });
    CHECK(work.end().empty());
}

TEST_CASE("an interrupted put or get completes only once both ends have destroyed the queue pair") {
    enum class Kind { put, get, refused_put };
    const Kind kind = GENERATE(Kind::put, Kind::get, Kind::refused_put);
    CAPTURE(kind);
    Shim shim;
    Workload work("openib");
    std::vector<std::byte> local = pattern(3'000'000, 1);
    std::vector<std::byte> remote = pattern(local.size(), 2);
    Region region = work.job[1].expose(remote);
    const Key key = region.key();
    work.round();

    Request request;
    {
        std::optional<LossyWire> wire;
        kind == Kind::refused_put ? region.release() : void(wire.emplace("100%"));
        const Shim::Hold destruction(shim, "ibv_destroy_qp", "rxe2");
        kind == Kind::get ? work.peer().get(local, key, 0, request)
                          : work.peer().put(local, key, 0, request);
        REQUIRE(work.job.run_until(0, [&] { return shim.held == 1 && shim.destroyed == 1; }));
        wire.reset();
        for (int poll = 0; poll < 100; ++poll) work.job[0].progress();
        CHECK_FALSE(request.finished());
    }
    REQUIRE(work.job.run_until([&] { return request.finished(); }));
    CHECK(shim.destroyed >= 2);
    CHECK(request.status() == (kind == Kind::refused_put ? FERRY_BAD_KEY : FERRY_DONE));
    CHECK((local == remote) == (kind != Kind::refused_put));
}

TEST_CASE("RDMA that keeps breaking the link gives way to sends and is later tried again") {
    Shim shim;
    Workload work("openib");
    work.round();
    shim.rdma_error = EIO;
    while (work.peer().counters().resumes < 5) work.round();
    const char* limitation = work.peer().counters().limitation;
    CHECK_THAT(limitation != nullptr ? limitation : "", Contains("RDMA keeps failing"));
    // However slow the rounds, one goes wholly by sends, since the pause doubles.
    for (bool has_tried = true; has_tried;) {
        REQUIRE(work.peer().counters().resumes < 12);
        shim.rdma_posts = 0;
        work.round();
        has_tried = shim.rdma_posts > 0;
    }

    shim.rdma_error = 0;
    REQUIRE(eventually([&] { return work.round(), shim.rdma_posts > 0; }));
    CHECK(work.peer().counters().limitation == nullptr);
    CHECK(work.end().empty());
}

TEST_CASE("a wire that loses one packet in twenty loses nothing") {
    Workload work("openib");
    const std::uint64_t gaps = counter("out_of_seq_request");
    const LossyWire wire("5%");
    for (int turn = 0; turn < 6; ++turn) work.round();
    CHECK(counter("out_of_seq_request") > gaps);
    CHECK(work.end().empty());
}

TEST_CASE("when the wire drops everything for good the session and its keys go on over tcp") {
    Workload work("openib,tcp");
    work.round();
    REQUIRE(work.peer().counters().component == std::string("openib"));
    std::optional<LossyWire> wire;
    work.round([&] { wire.emplace("100%"); });
    work.end_with_one_line_about_tcp();
}

TEST_CASE("when a device fails the session and its keys go on over tcp") {
    Shim shim;
    Workload work("openib,tcp");
    work.round();
    REQUIRE(work.peer().counters().component == std::string("openib"));
    shim.fatal_events = true;
    shell("for verb in add delete; do ip address $verb 192.0.2.9/32 dev wire1; done");
    REQUIRE(eventually(
        [&] { return work.round(), work.peer().counters().component == std::string("tcp"); }));
    work.end_with_one_line_about_tcp();
}

TEST_CASE("a path that never works carries no data and is named when there is no other") {
    const LossyWire wire("100%");
    const std::uint32_t first_to_give_up = GENERATE(0U, 1U);
    CAPTURE(first_to_give_up);
    std::array deadlines{"600", "600"};
    deadlines[first_to_give_up] = "5";
    Workload work("openib", deadlines);
    CHECK(deliver(work.job, 0, 1) < 0);
    CHECK(work.job[1].endpoint(0).counters().messages_received == 0);
    work.job[first_to_give_up].wait(std::chrono::milliseconds(0));
    CHECK_THAT(work.job.log(first_to_give_up), Contains("RDMA between them does not work"));
    CHECK(says(work.job.log(first_to_give_up), "fabric-fault"));
    if (first_to_give_up == 1) CHECK_THAT(work.job.log(0), Contains("has given this rank up"));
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
    Shim shim;
    Workload work("openib");
    std::vector<std::byte> local = pattern(300'000, 1);
    const Region region = work.job[0].expose(local);
    work.round();
    const std::uint64_t sends = counter("rdma_recvs");
    const std::size_t pinned = shim.registered_bytes;
    Request request;
    work.peer().put(local, work.key, 8, request);
    REQUIRE(work.job[0].finish(request) == FERRY_DONE);
    std::ranges::fill(local, std::byte{});
    work.peer().get(local, work.key, 8, request);
    REQUIRE(work.job[0].finish(request) == FERRY_DONE);
    CHECK(matches(local, local.size(), 1));
    // Acks of the round's messages. Copying would take 18.
    CHECK(counter("rdma_recvs") - sends < 8);
    CHECK(shim.registered_bytes == pinned);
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

}  // namespace ferry::test
