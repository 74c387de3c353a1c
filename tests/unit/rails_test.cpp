#include "framework/net/known_host.hpp"
#include "framework/wireup/pausable_clock.hpp"
#include "framework/wireup/rail_monitor.hpp"
#include "tests/support/catch.hpp"

namespace ferry::test {
namespace {

using namespace net;
using namespace wireup;

PublishedAddress on(std::uint32_t device, const char* text, std::uint32_t speed = 1000,
                    Nic::Kind kind = Nic::Kind::network) {
    const Subnet subnet = Subnet::parse(text).value();
    return {subnet.address, kind, std::uint8_t(subnet.prefix), device, speed};
}

// Also checks that the other end finds the same.
std::string rails_between(const std::vector<PublishedAddress>& ours,
                          const std::vector<PublishedAddress>& theirs) {
    const ModexRecord self{.name = {"job", 0}, .host = {"here"}, .addresses = ours};
    const ModexRecord peer{.name = {"job", 1}, .host = {"there"}, .addresses = theirs};
    std::string found;
    std::string mirrored;
    for (const Rail& rail : pair_rails(self, peer))
        found +=
            rail.ours.address.text() + (rail.routed ? "~" : "-") + rail.theirs.address.text() + " ";
    for (const Rail& rail : pair_rails(peer, self))  // NOLINT(*-suspicious-call-argument)
        mirrored +=
            rail.theirs.address.text() + (rail.routed ? "~" : "-") + rail.ours.address.text() + " ";
    CHECK(found == mirrored);
    return found;
}

}  // namespace

TEST_CASE("rails pair interfaces by subnet and then by order with the fastest first") {
    CHECK(rails_between(
              {on(1, "10.1.0.1/24"), on(2, "10.2.0.1/24", 100'000), on(3, "10.3.1.1/24", 25'000)},
              {on(7, "10.3.2.1/24", 25'000), on(8, "10.2.0.2/24", 100'000),
               on(9, "10.1.0.2/24")}) == "10.2.0.1-10.2.0.2 10.3.1.1~10.3.2.1 10.1.0.1-10.1.0.2 ");
    CHECK(rails_between({on(1, "10.1.0.1/24"), on(2, "10.1.0.3/24")},
                        {on(1, "10.1.0.2/24"), on(2, "10.1.0.4/24")}) ==
          "10.1.0.1-10.1.0.2 10.1.0.3-10.1.0.4 ");
}

TEST_CASE("an overlay's bridge ranks after a NIC of unknown speed") {
    constexpr auto bridge = Nic::Kind::bridge;
    CHECK(rails_between({on(1, "10.1.1.1/24", 0), on(2, "10.32.0.1/12", 10'000, bridge)},
                        {on(1, "10.1.2.1/24", 0), on(2, "10.32.0.2/12", 10'000, bridge)}) ==
          "10.1.1.1~10.1.2.1 10.32.0.1-10.32.0.2 ");
}

TEST_CASE("aliases and container bridges and tunnels make no second rail") {
    using Two = std::pair<PublishedAddress, PublishedAddress>;
    constexpr auto bridge = Nic::Kind::bridge;
    const auto [ours, theirs] =
        GENERATE_COPY(Two{on(1, "10.2.0.1/24"), on(1, "10.2.0.2/24")},
                      Two{on(2, "172.17.0.1/16", 0, bridge), on(2, "172.17.0.1/16", 0, bridge)},
                      Two{on(2, "10.244.1.1/24", 0, bridge), on(2, "10.244.2.1/24", 0, bridge)},
                      Two{on(2, "100.64.0.1/32"), on(2, "100.64.0.2/32")});
    CHECK(rails_between({on(1, "10.1.0.1/24"), ours}, {on(1, "10.1.0.2/24"), theirs}).empty());
}

TEST_CASE("round trips pick the rail only where they differ clearly and the drivers do not say") {
    const auto is_second_nearer = [](std::uint32_t first_speed, Duration first,
                                     std::optional<Duration> second, std::uint32_t second_speed) {
        const Rail listed{on(1, "10.1.0.1/24", first_speed), on(1, "10.1.0.2/24", first_speed)};
        const Rail rival{on(2, "10.2.0.1/24", second_speed), on(2, "10.2.0.2/24", second_speed)};
        KnownHost host;
        host.measured(listed.theirs.address, first);
        if (second) host.measured(rival.theirs.address, *second);
        if (second) host.measured(rival.theirs.address, 1s);  // A queue does not count.
        return host.is_nearer(rival, listed);
    };
    CHECK(is_second_nearer(0, 10ms, 50us, 0) == true);
    CHECK(is_second_nearer(10'000, 10ms, 50us, 0) == true);
    CHECK(is_second_nearer(10'000, 10ms, 50us, 1000) == false);
    CHECK(is_second_nearer(0, 10ms, 6ms, 0) == false);
    CHECK(is_second_nearer(0, 10ms, {}, 0) == std::nullopt);
    CHECK(is_second_nearer(0, 100us, {}, 0) == false);
}

// 100 us is clearly nearer than 500 us, but 300 us is too close to either to differ from it, and
// between such rails the first is preferred. Those rules alone would lead from 0 to 2, 1 and 0.
TEST_CASE("a session among three rails comes to rest where none is clearly nearer") {
    std::vector<Rail> rails;
    KnownHost host;
    for (const Duration round_trip : {500us, 300us, 100us}) {
        const auto device = std::uint32_t(rails.size() + 1);
        const std::string network = "10." + std::to_string(device) + ".0.";
        rails.push_back(
            {on(device, (network + "1/24").c_str(), 0), on(device, (network + "2/24").c_str(), 0)});
        host.measured(rails.back().theirs.address, round_trip);
    }
    RailMonitor monitor;
    monitor.start(rails, {30s}, [](const Rail&, RailEvent) {});

    const std::array<RailNumber, 3> numbers{0, 1, 2};
    const auto is_better = [&](RailNumber rail) { return monitor.should_move_to(rail); };
    std::array<bool, 3> visited{};
    for (const auto* next = numbers.begin() + GENERATE(0, 1, 2); next != numbers.end();
         next = std::ranges::find_if(numbers, is_better)) {
        REQUIRE_FALSE(std::exchange(visited[*next], true));
        monitor.on_main_link(*next, host, {});
    }
    CHECK(monitor.main_rail() == 1);
    for (const Rail& rail : rails) CHECK(host.is_nearer(rail, rails[monitor.main_rail()]) == false);
}

TEST_CASE(
    "a rail that keeps stalling is held down for longer each time until it has worked for a "
    "while") {
    RailState state({}, {30s});
    Time now{};
    for (const auto hold_down : {1s, 2s, 4s, 8s, 16s, 32s, 60s, 60s}) {
        state.entered_service(Purpose::lane, now);
        state.left_service(true, now += 5s);
        CHECK(state.next_dial() < now + 1s);
        state.end_outage();
        CHECK(state.next_dial() == now + hold_down);
        now += hold_down;
        CHECK_FALSE(state.is_held_down(now));
    }
    state.entered_service(Purpose::lane, now);
    state.left_service(true, now += 100s);
    CHECK_FALSE(state.is_held_down(now + 1s));
}

TEST_CASE("the clock for deadlines skips a stop and nothing else") {
    PausableClock clock(1s);
    const Time first{};
    CHECK(clock.now(first + 100s) == first + 100s);
    CHECK(clock.sleep_until(first + 130s, first + 100s) == 1s);
    CHECK(clock.now(first + 101s) == first + 101s);
    CHECK(clock.now(first + 500s) == first + 102s);
    clock.sleep_until(never, first + 102s);
    CHECK(clock.now(first + 600s) == first + 202s);
}

}  // namespace ferry::test
