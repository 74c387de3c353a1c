// Bounds the lines that one rank writes to the event log. Once it has written its share, it counts
// the events of each kind and interface, and writes their sums at ever longer intervals. It does no
// I/O and reads no clock.
#pragma once

#include <map>
#include <vector>

#include "framework/base/event.hpp"

namespace ferry {

class EventLimiter {
public:
    static constexpr std::size_t lines_in_full = 256;

    /// Returns what is to be written now: the event, a sum that includes it, or nothing.
    std::optional<Event> admit(Event event, Time now);
    /// The sums that have not been written.
    std::vector<Event> take_rest();

private:
    struct Series {
        std::optional<Event> sum;
        Time last_seen{};
        Time next_line{};
        unsigned lines = 0;
    };

    std::size_t lines_ = 0;
    std::map<std::pair<Event::Kind, std::string>, Series> series_;
};

}  // namespace ferry
