#include "framework/base/event_limiter.hpp"

#include <utility>

namespace ferry {
namespace {

using namespace std::chrono_literals;

// One flap breaks the links to many peers at once, and is counted once.
constexpr Duration one_incident = 1s;
// A job that is killed loses the sums of at most one interval.
constexpr Duration first_interval = 1min;
constexpr Duration longest_interval = 1h;

}  // namespace

std::optional<Event> EventLimiter::admit(Event event, Time now) {
    Series& series = series_[{event.kind, event.link.interface}];
    const bool is_new_incident =
        series.last_seen == Time() || now - series.last_seen > one_incident;
    if (is_new_incident) series.last_seen = now;
    if (lines_ < lines_in_full) return ++lines_, event;
    if (!is_new_incident) return std::nullopt;
    if (series.sum) {
        event.count += series.sum->count;
        if (event.lasted) *event.lasted += series.sum->lasted.value_or(Duration());
    }
    series.sum = std::move(event);
    if (now < series.next_line) return std::nullopt;
    series.next_line = now + exponential_backoff(first_interval, series.lines++, longest_interval);
    return std::exchange(series.sum, std::nullopt);
}

std::vector<Event> EventLimiter::take_rest() {
    std::vector<Event> rest;
    for (auto& [key, series] : series_) {
        if (series.sum) rest.push_back(*std::exchange(series.sum, std::nullopt));
    }
    return rest;
}

}  // namespace ferry
