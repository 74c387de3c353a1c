#include "framework/rma/paths/rail_policy.hpp"

#include <random>

#include "tests/support/catch.hpp"

namespace ferry::test {
namespace {

// Two pairs of ranks between the same two hosts, of which the first comes to the rail first.
struct TwoPairs {
    explicit TwoPairs(std::uint32_t local_ranks) : first(id, local_ranks), second(id, local_ranks) {
        first.update(now);
        update_second();
    }
    bool update_second() {
        second.update(now += 2s);
        return second.is_wanted();
    }

    std::uint64_t id = std::random_device()() | std::uint64_t{1} << 32;
    Time now;
    rma::RailPolicy first;
    rma::RailPolicy second;
};

}  // namespace

TEST_CASE("one pair measures a rail and the others follow only if it is fast") {
    TwoPairs pairs(6);
    CHECK(pairs.first.measures());
    CHECK_FALSE(pairs.second.is_wanted());
    CHECK_FALSE(pairs.first.on_measured(0.2));
    CHECK_FALSE(pairs.update_second());
    CHECK(pairs.first.on_measured(0.5));
    CHECK_FALSE(pairs.update_second());
    CHECK(pairs.first.on_measured(1));
    CHECK(pairs.update_second());
    CHECK_FALSE(pairs.second.measures());
    CHECK_FALSE(pairs.first.on_measured(0.01));
    CHECK_FALSE(pairs.update_second());
}

TEST_CASE("a rank that is alone on its host uses a rail of a tenth of the speed") {
    CHECK(TwoPairs(1).first.on_measured(0.1));
}

TEST_CASE("a pair that falls idle hands the measuring of a rail on") {
    const bool has_result = GENERATE(false, true);
    TwoPairs pairs(1);
    if (has_result) pairs.first.on_measured(0.01);
    int seconds = 0;
    while (pairs.first.housekeeping()) ++seconds;
    CHECK(seconds == (has_result ? 60 : 2));
    pairs.update_second();
    CHECK(pairs.second.measures());
}

TEST_CASE("a rail whose drivers call it slow is not even measured") {
    rma::RailPolicy policy(0, 1);
    policy.update(Clock::now());
    CHECK_FALSE(policy.is_wanted());
}

}  // namespace ferry::test
