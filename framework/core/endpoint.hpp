// One peer, as the data path sees it: its channel, the sends that wait for it, and how it ends.
// Every method runs with the gate held.
#pragma once

#include "framework/core/striper.hpp"
#include "framework/wireup/news.hpp"

struct ferry_endpoint {};

namespace ferry::core {

class Endpoint final : public ferry_endpoint, public Polled, Receiver, Waker {
public:
    Endpoint(Hub& hub, wireup::Name name)
        : Receiver(hub.dispatcher.allowed()), hub_(hub), gate_(hub.gate), name_(std::move(name)) {
        hub.poller.make_room();
    }

    [[nodiscard]] Gate& gate() const noexcept { return gate_; }
    [[nodiscard]] const wireup::Name& name() const noexcept { return name_; }
    [[nodiscard]] const ferry_counters& counters() const noexcept { return counters_; }
    [[nodiscard]] bool has_pending() const noexcept {
        return !queue_.empty() || (one_sided_ && !one_sided_->origin.is_idle());
    }

    // For the application.
    Status connect();
    Status send(Tag tag, Bytes header, Bytes payload) noexcept {
        if (is_clear() && emit(tag, header, payload)) [[likely]]
            return FERRY_DONE;
        return hold_up();
    }
    /// In place of FERRY_AGAIN, it queues.
    Status send(Tag tag, Bytes header, Bytes payload, ferry_request& request) noexcept;
    /// `fill(std::byte*)` writes up to `size` bytes, and returns how many.
    template <typename Fill>
    Status send_packed(Tag tag, std::size_t size, Fill fill) noexcept {
        std::byte* room = is_clear() ? channel_->reserve(size) : nullptr;
        if (room == nullptr) return hold_up();
        size = fill(room);
        note_sent(size, channel_->commit(tag, size));
        return FERRY_DONE;
    }
    /// A put, get or atomic.
    Status start(const session::Order& order, std::byte* local, ferry_request& request,
                 const session::KeyFields& key);
    Status start_flush(ferry_request& request);
    /// Returns once the channel has let go of the region.
    void recall(const Region& region) noexcept;
    void close();
    void abandon();
    /// The system has refused something that the context cannot do without.
    void fail_locally();

    // From wire-up.
    void hear(wireup::News::Linked linked);
    void hear(wireup::News::LaneMade made);
    void hear(wireup::News::Unlinked /*news*/);
    void hear(wireup::News::Ended ended) { end(ended.status, std::move(ended.why)); }
    void hear(wireup::News::Retried /*news*/) noexcept { ++counters_.retries; }
    void hear(wireup::News::TurnedAway /*news*/) noexcept { ++counters_.refused; }

    /// One of its lanes has moved bytes, or been dropped.
    void follow_lane() noexcept;

    // For the poller.
    bool poll() override {
        if (!channel_) return false;
        const bool moved = channel_->poll(*this);
        return is_routine() ? moved : follow_up(moved);
    }
    [[nodiscard]] std::optional<Channel::Lookout> lookout() const noexcept override {
        return channel_ && is_routine() ? channel_->lookout() : std::nullopt;
    }
    void flush(bool stranded) noexcept override;
    Awaits arm() noexcept override;
    void notice() noexcept override;
    bool audit() override;
    [[nodiscard]] bool has_session() const noexcept override { return session_ != nullptr; }
    [[nodiscard]] bool polls_a_socket() const noexcept override { return uses_socket_; }
    [[nodiscard]] bool has_messages() const noexcept override {
        return channel_ && channel_->has_messages();
    }
    [[nodiscard]] int descriptor() const noexcept override;

private:
    enum class State {
        idle,
        connecting,
        open,      // Also while a session is between links.
        closing,   // Sends that were queued go out, and then the channel closes.
        ending,    // The channel has reported its end, within the poll that is under way.
        draining,  // It has ended, and messages that came before are still to be delivered.
        ended,
    };

    [[nodiscard]] bool is_clear() const noexcept { return state_ == State::open && queue_.empty(); }
    [[nodiscard]] bool is_routine() const noexcept {
        return is_clear() && !refused_a_send_ && !has_notes() &&
               !(has_session() && session_->broken());
    }
    [[nodiscard]] bool has_rails() const noexcept { return rails_ > 0 && uses_socket_; }
    [[nodiscard]] bool is_striping() const noexcept { return striper_ && one_sided_; }
    [[nodiscard]] bool has_notes() const noexcept {
        return one_sided_ && (one_sided_->has_output() || (striper_ && striper_->is_winding_up()));
    }

    bool emit(Tag tag, Bytes header, Bytes payload) noexcept {
        const std::size_t size = header.size() + payload.size();
        const Sent sent = channel_->send(tag, header, payload);
        if (sent != Sent::no_room) note_sent(size, sent == Sent::batched);
        return sent != Sent::no_room;
    }
    void note_sent(std::size_t size, bool batched) noexcept {
        if (batched) hub_.poller.note_batch();
        ++counters_.messages_sent;
        counters_.bytes_sent += size;
        hub_.poller.heat(*this);
    }

    void deliver(Tag tag, Bytes message) noexcept override;
    std::byte* place(Bytes note, std::size_t size, std::size_t ahead) noexcept override;
    void placed(Bytes note, bool intact) noexcept override;
    void ended(std::error_code error) noexcept override;

    void wake() noexcept override { hub_.poller.heat(*this); }

    Status seek_connection();
    void detach() noexcept;
    [[gnu::noinline]] Status hold_up() noexcept;
    [[gnu::noinline]] bool follow_up(bool moved);
    bool send_queued() noexcept;
    Status enqueue(Operation& operation) noexcept;
    [[gnu::noinline]] bool post_notes() noexcept;
    session::OneSided* one_sided() noexcept;
    bool order_next(const Operation& operation, session::Outlet& outlet,
                    bool& went_elsewhere) noexcept;
    bool take_note(Bytes note, bool intact) noexcept;
    [[gnu::noinline]] bool start_striping() noexcept;
    void scout();
    void report_break();
    void report_health(bool was_stalled);
    void give_up(std::error_code reason);
    void end_with_channel();
    void end(Status status, help::Text why);
    void finish_draining();
    void explain();
    void enter(State state) noexcept;

    Hub& hub_;
    Gate& gate_;
    State state_ = State::idle;
    OperationQueue queue_;
    std::unique_ptr<Channel> channel_;
    session::Session* session_ = nullptr;           // The channel, if it is one.
    std::unique_ptr<session::OneSided> one_sided_;  // Made when it is first needed.
    std::unique_ptr<Striper> striper_;  // Likewise. It stays, as the poller may list its lanes.
    ferry_counters counters_{.component = ""};
    bool refused_a_send_ = false;
    bool owes_follow_up_ = false;  // What it is waiting for may have happened outside its poll.
    bool wanted_ = false;          // The application has asked for a connection.

    wireup::Name name_;
    help::Text description_;
    wireup::Generation generation_ = 0;
    bool uses_socket_ = false;
    std::size_t rails_ = 0;
    wireup::RailNumber rail_ = wireup::no_rail;
    bool may_move_ = false;
    std::error_code channel_error_;
    Status status_ = FERRY_DONE;
    help::Text why_;
    bool explained_ = false;
};

}  // namespace ferry::core
