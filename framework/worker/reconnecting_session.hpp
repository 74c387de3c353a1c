// A peer's session and its present stream. It tells the connection manager when the stream breaks,
// stalls, recovers or is suspended, so that the manager can reconnect. Needs the worker's lock.
#pragma once

#include "framework/session/session.hpp"
#include "framework/wireup/events.hpp"
#include "framework/worker/worker_state.hpp"

namespace ferry::worker {

class ReconnectingSession {
public:
    /// The name and the description are the endpoint's, and outlive this.
    ReconnectingSession(WorkerState& worker_state, const Name& peer,
                        const help::Text& description) noexcept
        : worker_state_(worker_state),
          peer_(peer),
          description_(description),
          credit_(worker_state.credit_pool.take()),
          session_({worker_state.session_settings.batch_size, credit_, true}) {}
    ReconnectingSession(ReconnectingSession&&) = delete;
    ~ReconnectingSession() {
        worker_state_.buffer_bytes -= counted_bytes_;
        worker_state_.credit_pool.give_back(credit_);
    }

    [[nodiscard]] session::Session& channel() noexcept { return session_; }
    [[nodiscard]] const wireup::LinkInfo& info() const noexcept { return info_; }

    /// Resumes the session on the event's stream. True if that is on the same rail as the last.
    bool attach(wireup::CmEvent::Linked& linked, Waker& waker) noexcept;
    /// Tells the connection manager how the stream fared, if there is one, before it is detached.
    void report_break();
    /// After a suspension: whether the stream has gone, and no new one has been asked for.
    [[nodiscard]] bool can_resume() const noexcept {
        return !session_.has_stream() && !has_asked_to_resume_;
    }
    void resume();
    /// When it was last seen in use, given the count of the peer's one-sided `operations`.
    Time last_used(std::uint64_t operations, Time now) noexcept;
    [[nodiscard]] Time attached_at() const noexcept { return attached_at_; }
    /// Has the session free its empty buffers, if the others have used up the worker's pool.
    [[gnu::noinline]] void limit_buffers() noexcept;
    /// Runs the session's housekeeping, and reports a stall or a recovery. Returns as in Polled.
    bool housekeeping(RailMask wanted_lanes, std::uint64_t operations);
    /// Asks for the other rails to be probed, if lanes are wanted or a better rail may exist.
    void check_rails(RailMask wanted_lanes);

private:
    WorkerState& worker_state_;
    const Name& peer_;
    const help::Text& description_;
    std::size_t credit_;
    session::Session session_;
    wireup::LinkInfo info_;
    std::size_t counted_bytes_ = 0;
    bool has_asked_to_resume_ = false;
    Time attached_at_{};
    Time last_used_{};
    std::uint64_t activity_ = 0;  // The traffic and the operations at `last_used_`.
    std::uint64_t operations_at_housekeeping_ = 0;
};

}  // namespace ferry::worker
