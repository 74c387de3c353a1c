#include "framework/core/endpoint.hpp"

namespace ferry::core {

using wireup::Switchboard;
using wireup::Time;

// An end is told of only after the last message, so that a receiver can wait for either.
Status Endpoint::connect() {
    return state_ == State::draining ? FERRY_DONE : seek_connection();
}

Status Endpoint::seek_connection() {
    wanted_ = true;
    if (status_ != FERRY_DONE) {
        explain();
        hub_.dispatcher.let_log_out();
        return status_;
    }
    if (hub_.closing) return FERRY_CLOSED;
    if (state_ == State::idle) {
        hub_.errands.post(
            [name = name_](Switchboard& board, Time now) { board.connect(name, now); });
        enter(State::connecting);
    }
    return state_ == State::connecting ? FERRY_AGAIN : FERRY_DONE;
}

// A send cannot go now: FERRY_AGAIN, or why it never will.
Status Endpoint::hold_up() noexcept try {
    if (const Status status = seek_connection(); status < 0) return status;
    refused_a_send_ = true;
    if (channel_) hub_.poller.heat(*this);
    return FERRY_AGAIN;
} catch (const std::exception&) {
    return FERRY_NO_RESOURCES;
}

Status Endpoint::send(Tag tag, Bytes header, Bytes payload, ferry_request& request) noexcept {
    if (const Status status = send(tag, header, payload); status != FERRY_AGAIN) return status;
    Operation& operation = Operation::begin(request);
    operation.tag = tag;
    operation.header = header;
    operation.payload = payload;
    queue_.push(operation);
    return FERRY_POSTED;
}

void Endpoint::close() {
    if (state_ != State::open) return;
    enter(State::closing);
    hub_.poller.heat(*this);
}

void Endpoint::abandon() {
    give_up(make_error_code(std::errc::operation_canceled));
}

void Endpoint::fail_locally() {
    if (state_ != State::idle) give_up(make_error_code(std::errc::state_not_recoverable));
}

// A handler may call this within the channel's poll, so the channel goes only after the next one.
void Endpoint::give_up(std::error_code reason) {
    if (state_ == State::ending || status_ != FERRY_DONE) return;
    explained_ = true;  // The caller knows, or has been told.
    if (has_session()) session_->fail(reason);
    if (is_striping()) striper_->retire();
    ended(reason);
    channel_ ? hub_.poller.heat(*this) : end_with_channel();
}

void Endpoint::hear(wireup::News::Linked linked) {
    if (std::visit([](const auto& link) { return link == nullptr; }, linked.link)) {
        return end(FERRY_NO_RESOURCES, help::render("out-of-memory"));
    }
    auto* stream = std::get_if<std::unique_ptr<Stream>>(&linked.link);
    if (status_ != FERRY_DONE || state_ == State::ending) return;
    report_break();
    uses_socket_ = stream != nullptr && linked.uses_socket;
    if (stream == nullptr) {
        channel_ = std::move(std::get<std::unique_ptr<Channel>>(linked.link));
    } else if (has_session()) {
        ++counters_.resumes;
    } else {
        auto session = std::make_unique<session::Session>();
        session_ = session.get();
        channel_ = std::move(session);
    }
    if (stream != nullptr) {
        (*stream)->attach(*this);
        session_->attach(std::move(*stream));
    }
    if (is_striping()) striper_->relinked(linked.rail == rail_);
    generation_ = linked.generation;
    rails_ = has_session() ? linked.rails : 0;
    rail_ = linked.rail;
    may_move_ = linked.may_move;
    counters_.component = linked.component;
    counters_.limitation = channel_->limitation();
    description_ = std::move(linked.peer);
    if (counters_.limitation != nullptr && hub_.log.is_verbose()) {
        hub_.log.say(help::render("link-limited",
                                  {{"peer", description_}, {"limitation", counters_.limitation}}));
    }
    enter(hub_.closing ? State::closing : State::open);
    hub_.poller.heat(*this);
    hub_.dispatcher.note_event();
}

void Endpoint::hear(wireup::News::Unlinked /*news*/) {
    if (!has_session()) return;
    report_break();
    hub_.poller.heat(*this);
}

// Closes the session's link, if it has one.
void Endpoint::detach() noexcept {
    hub_.poller.unwatch(*this);
    if (!has_session()) return;
    Rdma* rdma = session_->rdma();
    if (rdma != nullptr && one_sided_ && one_sided_->mover) one_sided_->mover->interrupt(*rdma);
    session_->detach();
}

void Endpoint::flush(bool stranded) noexcept {
    if (stranded && has_session()) session_->batch_was_stranded();
    if (channel_) channel_->flush();
}

Awaits Endpoint::arm() noexcept {
    if (takes_messages() && has_messages()) return Awaits::nothing;
    if (!channel_ || state_ == State::draining) return Awaits::readable;
    // A send that has no room makes the channel wake for some.
    if (send_queued() || post_notes() || owes_follow_up_) return Awaits::nothing;
    return channel_->arm(*this);
}

void Endpoint::notice() noexcept {
    if (channel_) channel_->notice();
}

int Endpoint::descriptor() const noexcept {
    return channel_ && state_ != State::draining ? channel_->descriptor() : -1;
}

void Endpoint::deliver(Tag tag, Bytes message) noexcept {
    ++counters_.messages_received;
    counters_.bytes_received += message.size();
    hub_.dispatcher.deliver({this, message.data(), message.size(), tag});
}

void Endpoint::ended(std::error_code error) noexcept {
    if (state_ == State::ending || state_ == State::draining) return;
    channel_error_ = error;
    owes_follow_up_ = true;
    enter(State::ending);
}

// All that a poll can lead to, besides deliveries.
bool Endpoint::follow_up(bool moved) {
    owes_follow_up_ = false;
    if (state_ == State::draining) {
        finish_draining();
        return moved;
    }
    if (state_ == State::ending) {
        // A peer that lives on may be in the middle of copying to or from a caller's buffer.
        Transfers* transfers = channel_->transfers();
        owes_follow_up_ = transfers != nullptr && !transfers->recall_all();
        if (owes_follow_up_) return moved;
        end_with_channel();
        return true;
    }
    if (has_session() && session_->broken()) report_break();
    moved |= send_queued();
    moved |= post_notes();
    if (moved && std::exchange(refused_a_send_, false)) hub_.dispatcher.note_event();
    if (state_ == State::closing && !has_pending()) {
        // The lanes' tallies go before the goodbye, so that a put that has landed counts as done.
        const bool retired = !is_striping() || striper_->retire();
        moved |= !retired && post_notes();
        if (retired && !(one_sided_ && one_sided_->has_output())) channel_->close();
    }
    return moved;
}

void Endpoint::end_with_channel() {
    if (!channel_error_) return end(FERRY_CLOSED, {});
    Status status = FERRY_PEER_LOST;
    const char* topic = "channel-failed";
    if (session::is_local(channel_error_)) {
        const bool is_fault = channel_error_ == std::errc::bad_address;
        status = is_fault ? FERRY_BAD_BUFFER : FERRY_NO_RESOURCES;
        topic = is_fault ? "bad-buffer" : "channel-out-of-memory";
    } else if (channel_error_ == std::errc::state_not_recoverable) {
        status = FERRY_NO_RESOURCES;
        topic = "context-failed";
    } else if (channel_error_ == std::errc::operation_canceled) {
        topic = "peer-abandoned";
    } else if (channel_error_ == std::errc::connection_aborted) {
        topic = "given-up-by-peer";
    } else if (channel_error_ == std::errc::connection_reset && !has_session()) {
        topic = "peer-died";
    }
    end(status, help::render(topic, {{"peer", description_},
                                     {"component", counters_.component},
                                     {"error", channel_error_.message()}}));
}

bool Endpoint::send_queued() noexcept {
    bool sent = false;
    while (!queue_.empty() &&
           emit(queue_.front().tag, queue_.front().header, queue_.front().payload)) {
        hub_.dispatcher.complete(queue_.pop(), FERRY_DONE);
        sent = true;
    }
    return sent;
}

// Lets go of the link, if there is one, and tells wire-up how it fared.
void Endpoint::report_break() {
    if (const auto last = has_session() ? session_->last_word() : std::nullopt) {
        const Switchboard::Break broke{generation_, last->error, last->worked};
        hub_.errands.post([name = name_, broke](Switchboard& board, Time now) {
            board.link_broke(name, broke, now);
        });
        if (session_->broken()) {
            hub_.log.detail(help::render(
                "link-broke", {{"peer", description_}, {"error", broke.error.message()}}));
        }
    }
    detach();
}

void Endpoint::report_health(bool was_stalled) {
    const auto& stall = session_->stall();
    if (stall.has_value() == was_stalled) return;
    hub_.log.detail(
        help::render(stall ? "link-stalled" : "link-recovered", {{"peer", description_}}));
    hub_.errands.post([name = name_, number = generation_, stall](Switchboard& board, Time now) {
        stall ? board.link_stalled(name, {number, stall->error, stall->worked}, now)
              : board.link_recovered(name, number, now);
    });
}

void Endpoint::end(Status status, help::Text why) {
    if (status_ != FERRY_DONE) return;
    const bool undelivered = has_pending() || (has_session() && session_->has_undelivered());
    // Once this end is closing and the peer has everything, its fate no longer matters.
    status_ = hub_.closing && !undelivered ? FERRY_CLOSED : status;
    if (status_ != FERRY_CLOSED) why_ = std::move(why);
    if (hub_.closing && status_ != FERRY_CLOSED) hub_.close_status = status_;
    // A peer that only ever connected may go in silence, unless the application turns to it later.
    if (wanted_ || one_sided_ || counters_.messages_sent + counters_.messages_received > 0 ||
        has_messages())
        explain();

    detach();
    while (!queue_.empty()) hub_.dispatcher.complete(queue_.pop(), status_);
    if (is_striping()) striper_->fail(status_);
    if (one_sided_) std::exchange(one_sided_, nullptr)->fail(status_);
    enter(State::draining);
    hub_.poller.heat(*this);
    hub_.errands.post([name = name_, clean = status_ == FERRY_CLOSED](
                          Switchboard& board, Time now) { board.session_ended(name, clean, now); });
    finish_draining();
}

void Endpoint::finish_draining() {
    if (has_messages()) return;
    channel_.reset();
    session_ = nullptr;
    enter(State::ended);
    hub_.dispatcher.announce_end(this, status_, why_.str().c_str());
}

void Endpoint::explain() {
    if (!std::exchange(explained_, true) && !why_.empty()) hub_.log.say(why_);
}

// The one place where the state changes.
void Endpoint::enter(State state) noexcept {
    const auto is_live = [](State each) { return each != State::idle && each != State::ended; };
    if (is_live(state_)) --hub_.live_endpoints;
    if (is_live(state)) ++hub_.live_endpoints;
    state_ = state;
}

}  // namespace ferry::core
