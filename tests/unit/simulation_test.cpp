#include "tests/unit/simulation.hpp"

#include "tests/support/catch.hpp"

namespace ferry::test {
namespace {

Outcome expect_delivery(const Scenario& scenario) {
    CAPTURE(scenario.seed, scenario.cuts, scenario.messages[0], scenario.messages[1],
            scenario.firewalled, scenario.addresses, scenario.repeat_hellos);
    const Outcome outcome = simulate(scenario);
    REQUIRE_FALSE(outcome.gave_up);
    REQUIRE(outcome.wrong == 0);
    REQUIRE(outcome.received == std::array{scenario.messages[1], scenario.messages[0]});
    REQUIRE(outcome.packets == 2 * scenario.packets);
    return outcome;
}

void expect_random_faults_to_be_survived(std::uint32_t first_seed, std::uint32_t seeds) {
    std::size_t cuts = 0;
    for (std::uint32_t seed = first_seed; seed < first_seed + seeds; ++seed) {
        std::mt19937 random(seed);
        Scenario scenario{.seed = seed,
                          .messages = {1 + random() % 300, 1 + random() % 300},
                          .packets = random() % 10,
                          .largest = seed % 10 == 0 ? max_message : 200,
                          .repeat_hellos = random() % 2 == 0,
                          .firewalled = int(random() % 4) - 1,
                          .addresses = 1 + random() % 3,
                          .suspends = seed % 3};
        for (std::size_t at = 0; scenario.cuts.size() < 2;)
            scenario.cuts.push_back(at += random() % 7000);
        for (std::size_t at = 14'000; scenario.cuts.size() < 8;)
            scenario.cuts.push_back(at += 7000 + random() % 3000);
        cuts += expect_delivery(scenario).cuts;
    }
    CHECK(cuts > std::size_t{2} * seeds);
}

}  // namespace

TEST_CASE("a cut at any byte of the handshake or a short stream loses nothing") {
    using Counts = std::array<std::uint64_t, 2>;
    Scenario scenario{.messages = GENERATE(Counts{6, 0}, Counts{0, 6}, Counts{4, 4})};
    scenario.packets = 2;
    const std::size_t whole = expect_delivery(scenario).carried;
    REQUIRE(whole > 5 * sizeof(wireup::Packet));
    // The same seed runs the same way up to the cut, so every byte is cut once.
    for (std::size_t at = 0; at < whole; ++at) {
        scenario.cuts = {at};
        REQUIRE(expect_delivery(scenario).cuts == 1);
    }
}

TEST_CASE("links that either end suspends at any time lose nothing and are resumed at once") {
    std::size_t suspensions = 0;
    for (std::uint32_t seed = 1; seed <= 300; ++seed) {
        const Outcome outcome = expect_delivery({.seed = seed,
                                                 .messages = {100, seed % 2 * 100UL},
                                                 .packets = seed % 2 * 5UL,
                                                 .largest = seed % 10 == 0 ? max_message : 200,
                                                 .suspends = 1 + seed % 5});
        // A peer that is suspended for the connect timeout is dialed anyway.
        REQUIRE(outcome.last_delivery < Time(30s));
        suspensions += outcome.suspensions;
    }
    CHECK(suspensions > 1000);
}

TEST_CASE("crossed dials leave exactly one link") {
    std::size_t crossed = 0;
    for (std::uint32_t seed = 1; seed <= 1000; ++seed) {
        const Outcome outcome =
            expect_delivery({.seed = seed, .messages = {5, 5}, .addresses = 1 + seed % 3});
        REQUIRE(outcome.links == 1);
        crossed += outcome.superfluous > 0 ? 1 : 0;
    }
    CHECK(crossed > 100);
}

TEST_CASE("both ranks sending first meet when only one direction can connect") {
    const int firewalled = GENERATE(0, 1);
    for (std::uint32_t seed = 1; seed <= 100; ++seed) {
        REQUIRE(
            expect_delivery({.seed = seed, .messages = {5, 5}, .firewalled = firewalled}).links ==
            1);
    }
}

TEST_CASE("a rank with no route to its peer waits for the peer to dial again") {
    const int hidden = GENERATE(0, 1);
    for (std::uint32_t seed = 1; seed <= 200; ++seed) {
        const Outcome outcome = expect_delivery({.seed = seed,
                                                 .messages = {100, 100},
                                                 .cuts = {8 * sizeof(wireup::Packet) + seed},
                                                 .hidden = hidden});
        REQUIRE(outcome.cuts == 1);
    }
}

TEST_CASE("a repeated hello is harmless") {
    for (std::uint32_t seed = 1; seed <= 300; ++seed) {
        const Outcome outcome =
            expect_delivery({.seed = seed, .messages = {5, seed % 2}, .repeat_hellos = true});
        REQUIRE(outcome.repeated_hellos > 0);
        REQUIRE(outcome.links == 1);
    }
}

TEST_CASE("a rank whose every dial is dropped gives up") {
    CHECK(simulate({.messages = {1, 0}, .firewalled = 1}).gave_up);
}

TEST_CASE("cuts and crossed dials and repeated hellos together lose nothing") {
    expect_random_faults_to_be_survived(1, 500);
}

TEST_CASE("ten thousand more seeds lose nothing", "[.long]") {
    expect_random_faults_to_be_survived(1000, 10'000);
}

}  // namespace ferry::test
