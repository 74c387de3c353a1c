// A modex that is slow, silent or wrong.
#include <fcntl.h>
#include <unistd.h>

#include "tests/support/catch.hpp"
#include "tests/support/job.hpp"
#include "tests/support/says.hpp"

namespace ferry::test {
namespace {

using Clock = std::chrono::steady_clock;

// While it lives, any write to stderr blocks.
class FullStderr {
public:
    FullStderr() : saved_(dup(2)) {
        REQUIRE(pipe2(ends_.data(), O_NONBLOCK) == 0);
        while (write(ends_[1], "x", 1) == 1) ++filling_;
        fcntl(ends_[1], F_SETFL, 0);
        dup2(ends_[1], 2);
    }
    FullStderr(const FullStderr&) = delete;
    FullStderr& operator=(const FullStderr&) = delete;
    ~FullStderr() {
        dup2(saved_, 2);
        for (const int end : {saved_, ends_[0], ends_[1]}) close(end);
    }

    /// Starts to read, and returns what has been written since the pipe was filled.
    std::string drain() {
        std::array<char, 4096> buffer{};
        for (ssize_t size = 0; (size = read(ends_[0], buffer.data(), buffer.size())) > 0;) {
            read_.append(buffer.data(), std::size_t(size));
        }
        return read_.substr(filling_);
    }

private:
    int saved_;
    std::array<int, 2> ends_{};
    std::size_t filling_ = 0;
    std::string read_;
};

}  // namespace

TEST_CASE("a peer is parked while its record is held and one line says so") {
    const std::string component = GENERATE("sm", "tcp");
    Job job(3, "parked" + std::to_string(getpid()));  // A host has one such line for each job.
    job.open_all({{"btl", component}, {"btl_base_connect_timeout", "1.5"}});
    job.hold(0, 1);
    Series series(job[0]);
    const auto held_since = Clock::now();
    REQUIRE(job.run_until([&] {
        series.send(job[1].endpoint(0), 10);
        return job.lookups(0, 1) > 0;
    }));

    CHECK(deliver(job, 2, 0) == FERRY_DONE);
    job.run_until([&] { return !job.log(1).empty(); });
    CHECK(Clock::now() >= held_since + 1500ms);
    CHECK(series.send(job[1].endpoint(0), 10) == FERRY_AGAIN);
    CHECK(series.received() == 0);

    job.release(0, 1);
    REQUIRE(job.run_until(
        [&] { return series.send(job[1].endpoint(0), 10) < 0 || series.received() == 10; }));
    CHECK(series.received() == 10);
    CHECK(series.wrong() == 0);
    CHECK(job.log(0) + job.log(2) == "");
    CHECK(says(job.log(1), "peer-awaited", "awaited-parked"));
    CHECK(std::ranges::count(job.log(1), '\n') == 1);
}

TEST_CASE("a record that is held for ever ends in one message that says so") {
    Job job(2);
    job.open_all({{"btl", GENERATE("sm", "tcp")},
                  {"btl_base_connect_timeout", "3"},
                  {"btl_base_outage_timeout", "3"}});
    job.hold(0, 1);
    CHECK(deliver(job, 1, 0) == FERRY_UNREACHABLE);
    CHECK(job.lookups(0, 1) > 1);
    CHECK(says(job.log(1), "outcome-parked", "advice-parked"));
    CHECK_THAT(job.log(1), Contains("rank 0 on ") && Contains("waiting for the dialer's record"));
    CHECK(job.log(0).empty());
}

TEST_CASE("other peers connect while one lookup is never answered and stderr is a full pipe") {
    const std::string component = GENERATE("sm", "tcp");
    FullStderr stderr_pipe;
    Job job(6);
    job.log_to_stderr(0);
    job.open_all({{"btl", component}, {"btl_base_verbose", "1"}});
    job.hold(0, 1);
    REQUIRE(job[1].endpoint(0).connect() == FERRY_AGAIN);
    REQUIRE(job[0].endpoint(1).connect() == FERRY_AGAIN);
    REQUIRE(job.run_until([&] { return job.lookups(0, 1) > 0; }));

    for (std::uint32_t rank = 2; rank < 6; ++rank) {
        CHECK((rank % 2 == 0 ? deliver(job, rank, 0) : deliver(job, 0, rank)) == FERRY_DONE);
    }
    CHECK(job[0].endpoint(1).connect() == FERRY_AGAIN);
    // Rank 0 did have things to say all along.
    CHECK(eventually([&] { return Contains("to rank 5").match(stderr_pipe.drain()); }));
    CHECK_THAT(stderr_pipe.drain(), Contains("to rank 2"));
}

TEST_CASE("a rank that opens late is reached") {
    Job job(2);
    job.open(0);
    REQUIRE(job[0].endpoint(1).connect() == FERRY_AGAIN);
    REQUIRE(job.run_until([&] { return job.lookups(0, 1) >= 3; }));
    job.open(1);
    CHECK(deliver(job, 0, 1) == FERRY_DONE);
    CHECK(job.log(0).empty());
}

TEST_CASE("a rank that never publishes fails each pending send once at the deadline") {
    Job job(3);
    job.open(0, {{"btl_base_connect_timeout", "1"}});
    job.open(2);
    std::vector<std::string> ends;
    job[0].on_end([&](Endpoint peer, Status status, std::string_view why) {
        CHECK(peer.rank() == 1);
        CHECK(status == FERRY_UNREACHABLE);
        ends.emplace_back(why);
    });
    std::array<Request, 3> requests;
    const auto start = Clock::now();
    for (Request& request : requests) job[0].endpoint(1).send(0, {}, {}, request);
    REQUIRE(job.run_until([&] { return !ends.empty(); }));
    CHECK(Clock::now() - start >= 1s);

    for (const Request& request : requests) CHECK(request.status() == FERRY_UNREACHABLE);
    CHECK(job[0].endpoint(1).send(0, {}) == FERRY_UNREACHABLE);
    CHECK(deliver(job, 0, 2) == FERRY_DONE);
    REQUIRE(ends.size() == 1);
    CHECK_THAT(ends[0], Contains("rank 1, is unreachable: it has published no addresses"));
    CHECK(job.log(0).substr(job.log(0).find("): ") + 3) == ends[0] + "\n");
}

TEST_CASE("a record that is cut short or is another rank's is reported") {
    Job job(3);
    job.open_all();
    RecordBytes record = job.record(2);
    if (GENERATE(false, true)) (record = job.record(1)).pop_back();
    job.show(0, 1, record);
    CHECK(deliver(job, 0, 1) == FERRY_UNREACHABLE);
    CHECK(says(job.log(0), "bad-record"));
}

TEST_CASE("a rank that failed to open is reported at once") {
    Job job(2);
    job.open(0);
    CHECK_THROWS_AS(job.open(1, {{"btl_base_verbose", "loud"}}), Error);
    CHECK(job[0].send(job[0].endpoint(1), 0, {}) == FERRY_UNREACHABLE);
    CHECK(says(job.log(0), "peer-failed-to-open"));
}

TEST_CASE("a rank of another job waits without a lookup until that job is added") {
    Job parent(1, "parent");
    Job child(1, "child");
    parent.open(0);
    child.open(0, {{"btl_base_connect_timeout", "1.5"}, {"btl_base_verbose", "1"}});
    parent.show(0, 0, child.record(0), "child");
    child.show(0, 0, parent.record(0), "parent");
    CHECK_THROWS_AS(child[0].endpoint(0, "parent"), Error);
    child[0].add_job("parent", 1);
    CHECK_THROWS_AS(child[0].endpoint(1, "parent"), Error);

    std::string sender;
    parent[0].on_message(1, [&](Endpoint source, Bytes) { sender = source.job(); });
    Request request;
    child[0].endpoint(0, "parent").send(1, {}, {}, request);
    REQUIRE(child.run_until(
        [&] { return Contains("waiting for the dialer's record").match(child.log(0)); }));
    CHECK(says(child.log(0), "of-job"));
    CHECK(parent.lookups(0, 0, "child") == 0);

    parent[0].add_job("child", 1);
    REQUIRE(parent.run_until([&] { return !sender.empty(); }));
    CHECK(sender == "child");
    CHECK(child.run_until([&] { return request.finished(); }));
}

}  // namespace ferry::test
