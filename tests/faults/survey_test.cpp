// Surveys of real peers, through a relay that injects faults.
#include "framework/wireup/survey.hpp"
#include "tests/faults/relay.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/says.hpp"

namespace ferry::test {
namespace {

struct Surveyed {
    Surveyed(Job& job, std::vector<std::uint32_t> ranks) {
        std::vector<ferry_endpoint*> peers(ranks.size());
        std::ranges::transform(ranks, peers.begin(),
                               [&](std::uint32_t rank) { return job[0].endpoint(rank).handle(); });
        const auto add = [](void* user, const ferry_path* path) {
            static_cast<Surveyed*>(user)->states.push_back(path->state);
            static_cast<Surveyed*>(user)->details += path->detail;
        };
        status = ferry_survey(job[0].handle(), peers.data(), peers.size(), 2000, add, this);
    }

    Status status;
    std::vector<ferry_path_state> states;
    std::string details;
};

}  // namespace

TEST_CASE("a survey proves a peer and neither makes a link nor disturbs one") {
    Job job(2);
    job.open_all({{"btl", "tcp"}});
    const bool is_linked = GENERATE(false, true);
    if (is_linked) REQUIRE(deliver(job, 0, 1) == FERRY_DONE);
    const Surveyed found(job, {1});
    CHECK(found.status == FERRY_DONE);
    CHECK(found.states == std::vector{FERRY_PATH_WORKS});
    CHECK(says(found.details, "outcome-works"));
    CHECK((*job[0].endpoint(1).counters().component != '\0') == is_linked);
    CHECK(deliver(job, 1, 0) == FERRY_DONE);
    CHECK(job[0].endpoint(1).counters().resumes + job[1].endpoint(0).counters().refused == 0);
    CHECK(job.log(0) + job.log(1) == "");
}

TEST_CASE("a survey tells a hang-up from silence") {
    const bool is_silent = GENERATE(false, true);
    Job job(2);
    job.open_all({{"btl", "tcp"}});
    const Relay relay(job.record(1), [&](const Relay::Piece&) {
        return is_silent ? Relay::Verdict::silence : Relay::Verdict::close;
    });
    job.show(0, 1, relay.record());
    const Surveyed found(job, {1});
    CHECK(found.states == std::vector{is_silent ? FERRY_PATH_STALLED : FERRY_PATH_REJECTED});
    CHECK((is_silent ? says(found.details, "outcome-silent")
                     : says(found.details, "outcome-hung-up")));
}

TEST_CASE("a survey blames no address that it had no time to try") {
    Job job(2);
    job.open_all({{"btl", "tcp"}});
    const wireup::CmSettings settings{net::ModexRecord::decode(job.record(0)).value(),
                                      {{"tcp", Reach::network}},
                                      net::find_nics()};
    wireup::Survey survey(settings);
    survey.add(nullptr, net::ModexRecord::decode(job.record(1)).value());
    const Time now = Clock::now();
    survey.start(now, 2s);
    CHECK(survey.start_next(now + 1900ms) == nullptr);
    CHECK(survey.is_over(now + 1900ms));
    std::vector<ferry_path_state> states;
    survey.report(
        [](void* user, const ferry_path* path) {
            static_cast<decltype(states)*>(user)->push_back(path->state);
        },
        &states);
    CHECK(states == std::vector{FERRY_PATH_UNTRIED});
}

TEST_CASE("a survey finds another process at a peer's port and goes on past a missing record") {
    Job job(4);
    for (const std::uint32_t rank : {0U, 1U, 2U}) job.open(rank, {{"btl", "tcp"}});
    auto record = net::ModexRecord::decode(job.record(1)).value();
    record.port = net::ModexRecord::decode(job.record(2)).value().port;
    job.show(0, 1, record.encode());
    const Surveyed found(job, {3, 1, 2});
    CHECK(found.status == FERRY_UNREACHABLE);
    CHECK(found.states == std::vector{FERRY_PATH_WRONG_PROCESS, FERRY_PATH_WORKS});
}

}  // namespace ferry::test
