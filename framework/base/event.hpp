// One entry of the event log. docs/sites.md describes the fields. It is a plain value.
#pragma once

#include <optional>
#include <string>

#include "framework/base/clock.hpp"

namespace ferry {

/// The two ends of a link. What is not known is empty.
struct LinkEnds {
    std::string component{};
    std::string interface {};
    std::string address{};
    std::string peer_address{};
};

struct Event {
    enum class Kind {
        link_break,
        resume,
        link_lost,
        link_returned,
        fallback,
        fallback_ended,
        refusal,
        peer_lost
    };

    Kind kind;
    std::optional<std::uint32_t> peer{};
    std::string peer_host{};
    LinkEnds link{};
    std::string cause{};
    bool is_stall = false;
    std::optional<Duration> lasted{};
    std::uint64_t count = 1;
    std::chrono::system_clock::time_point time = std::chrono::system_clock::now();
};

}  // namespace ferry
