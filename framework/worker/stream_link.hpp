// A peer's session, and the stream that it runs on for now. It tells the connection manager when
// that breaks, stalls or recovers, so that another is found. On the data path.
#pragma once

#include "framework/session/session.hpp"
#include "framework/wireup/events.hpp"
#include "framework/worker/worker_state.hpp"

namespace ferry::worker {

class StreamLink {
public:
    /// The name and the description are the endpoint's, and outlive this.
    StreamLink(WorkerState& shared, const Name& peer, const help::Text& description) noexcept
        : shared_(shared), peer_(peer), description_(description) {}

    [[nodiscard]] session::Session& session() noexcept { return session_; }
    [[nodiscard]] std::size_t rails() const noexcept { return rails_; }
    [[nodiscard]] const Capabilities& capabilities() const noexcept { return capabilities_; }

    /// Resumes the session on the event's stream. True if that is on the same rail as the last.
    bool attach(wireup::CmEvent::Linked& linked, Waker& waker) noexcept;
    /// Tells the connection manager how the stream fared, if there is one, before it is detached.
    void report_break();
    /// As in Polled.
    bool housekeeping(bool wants_lanes);
    /// Has the other rails dialed, if lanes are wanted or one of them may be better than this.
    void probe_rails(bool wants_lanes);

private:
    WorkerState& shared_;
    const Name& peer_;
    const help::Text& description_;
    session::Session session_;
    Capabilities capabilities_;
    Generation generation_ = 0;
    std::size_t rails_ = 0;
    RailNumber rail_ = no_rail;
    bool may_move_ = false;
};

}  // namespace ferry::worker
