#include "framework/base/event_limiter.hpp"

#include "tests/support/catch.hpp"

namespace ferry::test {

TEST_CASE(
    "a link that flaps for a day costs a bounded number of lines, which still count each flap") {
    constexpr std::uint64_t flaps = 24 * 3600 / 5;
    constexpr std::uint32_t peers = 32;
    EventLimiter limiter;
    std::vector<Event> lines;
    Time now(1h);
    for (std::uint64_t flap = 0; flap < flaps; ++flap, now += 5s) {
        for (std::uint32_t peer = 0; peer < peers; ++peer) {
            const Event event{.kind = Event::Kind::resume,
                              .peer = peer,
                              .link = {.interface = "eth0"},
                              .lasted = 2s};
            if (const auto line = limiter.admit(event, now + peer * 1ms)) lines.push_back(*line);
        }
    }
    CHECK(limiter.admit({Event::Kind::peer_lost}, now));
    for (const Event& sum : limiter.take_rest()) lines.push_back(sum);
    CHECK(lines.size() < EventLimiter::lines_in_full + 35);

    std::uint64_t summed = 0;
    Duration lasted{};
    for (const Event& line : std::span(lines).subspan(EventLimiter::lines_in_full)) {
        summed += line.count;
        lasted += line.lasted.value();
    }
    CHECK(summed == flaps - EventLimiter::lines_in_full / peers);
    CHECK(lasted == summed * 2s);
}

}  // namespace ferry::test
