// An endpoint's part in using several rails: asking wire-up for lanes, and taking them on.
#include "framework/core/endpoint.hpp"

namespace ferry::core {

void Endpoint::hear(wireup::News::LaneMade made) {
    if (state_ != State::open || !start_striping()) return;
    ++counters_.extra_links;
    striper_->lane(made.lane.rail)
        .adopt(std::move(std::get<std::unique_ptr<Stream>>(made.link)), made.lane.number,
               one_sided_->origin);
}

bool Endpoint::audit() {
    if (!has_session()) return false;
    // A fabric of a component's own stalls only when its device has failed.
    using OnStall = session::Session::OnStall;
    const bool was_stalled = session_->stall().has_value();
    const bool in_use = session_->audit(uses_socket_ ? OnStall::keeps : OnStall::breaks);
    report_health(was_stalled);
    if (in_use && has_rails()) scout();
    return in_use;
}

void Endpoint::follow_lane() noexcept {
    owes_follow_up_ |= state_ != State::open;
    hub_.poller.heat(*this);
    post_notes();
}

// False if there is nothing to stripe over, or no memory for it.
bool Endpoint::start_striping() noexcept try {
    if (striper_ || rails_ == 0 || status_ != FERRY_DONE || one_sided() == nullptr)
        return is_striping();
    striper_ = std::make_unique<Striper>(hub_, *this, *one_sided_, *session_, rails_);
    scout();
    return true;
} catch (const std::bad_alloc&) {
    return is_striping();
}

void Endpoint::scout() {
    if (!striper_ && !may_move_) return;
    hub_.errands.post(
        [name = name_, wants_lanes = bool(striper_)](wireup::Switchboard& board, wireup::Time now) {
            board.scout(name, wants_lanes, now);
        });
}

}  // namespace ferry::core
