// The failure history of one rail to one peer, which decides when to dial it again. It reads no
// clock, and runs on the progress thread.
#pragma once

#include "framework/wireup/dialer.hpp"

namespace ferry::wireup {

class RailState {
public:
    RailState(net::Rail paired, Timeouts timeouts) : rail(std::move(paired)), timeouts_(timeouts) {}

    /// It has begun to carry a link.
    void entered_service(Purpose purpose, Time now) noexcept {
        served_since_ = now;
        was_probed_ |= purpose != Purpose::main_link;
    }
    /// Its link has ended. It is down until it is proven again.
    void left_service(bool stalled, Time now) noexcept;
    void dial_failed(Time now) noexcept;
    /// A handshake has passed over it, or else its loss has been dealt with.
    void end_outage() noexcept {
        down_since_ = never;
        failures_in_outage_ = 0;
    }
    void restart_outage(Time now) noexcept { down_since_ = is_down() ? now : never; }

    /// False for a routed rail that no probe has ever passed, where a failure would prove nothing.
    [[nodiscard]] bool can_be_probed() const noexcept { return !rail.routed || was_probed_; }
    [[nodiscard]] bool is_down() const noexcept { return down_since_ != never; }
    [[nodiscard]] Time down_since() const noexcept { return down_since_; }
    /// Each stall delays traffic, so a rail that keeps stalling is held down for longer each time.
    [[nodiscard]] bool is_held_down(Time now) const noexcept { return now < held_down_until_; }
    /// A fabric's rail is tried less often, so its outage counts only once a second try has failed.
    [[nodiscard]] bool is_surely_down() const noexcept {
        return is_down() && (!rail.fabric || failures_in_outage_ > 1);
    }
    /// A rail of NICs that is down is dialed even while it is held down, to learn whether it is
    /// lost.
    [[nodiscard]] Time next_dial() const noexcept {
        return is_down() && !rail.fabric ? redial_at_ : std::max(redial_at_, held_down_until_);
    }

    net::Rail rail;
    Generation lane = 0;  ///< The lane that runs on it, or has been granted.
    bool lane_works = false;
    bool has_failed = false;
    bool dialing = false;  ///< From this end.

private:
    Timeouts timeouts_;
    Time served_since_{};
    Time down_since_ = never;
    Time redial_at_{};
    Time held_down_until_{};
    unsigned failed_dials_ = 0;
    unsigned failures_in_outage_ = 0;
    unsigned stalls_ = 0;
    bool was_probed_ = false;
};

}  // namespace ferry::wireup
