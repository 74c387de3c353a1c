#include "framework/worker/reconnecting_session.hpp"

namespace ferry::worker {

using wireup::CmCommand;

bool ReconnectingSession::attach(wireup::CmEvent::Linked& linked, Waker& waker) noexcept {
    std::unique_ptr<Stream>& stream = *std::get_if<std::unique_ptr<Stream>>(&linked.link);
    stream->attach(waker);
    session_.attach_stream(std::move(stream), linked.info.generation);
    has_asked_to_resume_ = false;
    attached_at_ = last_used_ = Clock::now();
    if (!worker_state_.session_settings.stripes) linked.info.rails.for_striping = 0;
    return std::exchange(info_, linked.info).rails.main == linked.info.rails.main;
}

void ReconnectingSession::report_break() {
    const std::optional<LinkBreak> cause = session_.close_cause();
    if (!cause) return;
    if (session_.is_suspended() && session_.is_resumed()) {
        worker_state_.commands.post({peer_, CmCommand::LinkSuspended{info_.generation}});
        return worker_state_.log.detail(help::render("link-suspended", {{"peer", description_}}));
    }
    worker_state_.commands.post({peer_, CmCommand::LinkBroke{info_.generation, *cause}});
    if (!session_.broken()) return;  // It is only being replaced.
    worker_state_.log.detail(
        help::render("link-broke", {{"peer", description_}, {"error", cause->error.message()}}));
}

void ReconnectingSession::resume() {
    worker_state_.commands.post({peer_, CmCommand::Connect{}});
    has_asked_to_resume_ = true;
}

Time ReconnectingSession::last_used(std::uint64_t operations, Time now) noexcept {
    const std::uint64_t activity = session_.traffic() + operations;
    if (std::exchange(activity_, activity) != activity) last_used_ = now;
    return last_used_;
}

void ReconnectingSession::limit_buffers() noexcept {
    std::size_t& total = worker_state_.buffer_bytes;
    total -= counted_bytes_;
    if (total > worker_state_.session_settings.buffer_pool_size) session_.release_buffers();
    counted_bytes_ = session_.buffer_bytes();
    total += counted_bytes_;
}

bool ReconnectingSession::housekeeping(RailMask wanted_lanes, std::uint64_t operations) {
    // A fabric's stream stalls only when its device has failed.
    using OnStall = session::Session::OnStall;
    const bool was_stalled = session_.stall().has_value();
    const bool in_use = session_.housekeeping(info_.capabilities.has_own_fabric ? OnStall::breaks
                                                                                : OnStall::keeps) ||
                        operations_at_housekeeping_ != operations;
    operations_at_housekeeping_ = operations;
    last_used(operations, Clock::now());
    limit_buffers();
    if (const auto& stall = session_.stall(); stall && !was_stalled) {
        worker_state_.log.detail(help::render("link-stalled", {{"peer", description_}}));
        worker_state_.commands.post({peer_, CmCommand::LinkStalled{info_.generation, *stall}});
    } else if (!stall && was_stalled) {
        worker_state_.log.detail(help::render("link-recovered", {{"peer", description_}}));
        worker_state_.commands.post({peer_, CmCommand::LinkRecovered{info_.generation}});
    }
    if (in_use && info_.rails.count > 0) check_rails(wanted_lanes);
    return in_use;
}

void ReconnectingSession::check_rails(RailMask wanted_lanes) {
    if (wanted_lanes != 0 || info_.may_move)
        worker_state_.commands.post({peer_, CmCommand::ProbeRails{wanted_lanes}});
}

}  // namespace ferry::worker
