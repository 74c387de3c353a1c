// An extra link to a peer, on a rail of its own. It carries only chunks of large puts and gets.
// Runs on the data path.
//
// A lane is never resumed, so it cannot hold a peer up or end it. When one end drops it, that end
// closes it and then sends a Tally over the session, and the other end does likewise. No late byte
// can land after that, and each end orders over the session whatever its peer has not taken.
#pragma once

#include "framework/core/hub.hpp"
#include "framework/session/gauge.hpp"
#include "framework/session/one_sided.hpp"
#include "framework/session/session.hpp"

namespace ferry::core {

class Endpoint;

/// By direction.
using Gauges = std::array<session::Gauge, 2>;

class Lane final : public Polled, Receiver, Waker {
public:
    Lane(Hub& hub, Endpoint& owner, wireup::RailNumber rail);

    /// Lets the link go, if the lane is not free for it.
    void adopt(std::unique_ptr<Stream> stream, wireup::Generation number, session::Origin& origin);
    void drop() noexcept;
    void hear(const session::Tally& tally) noexcept;
    /// After a drop, does as much of the rest as the session has room for. False if the peer's
    /// tally cannot be true.
    bool wind_up(session::Ledger& main, session::Outlet& outlet) noexcept;
    void fail(Status status) noexcept;
    void recall(const Region& region) noexcept;

    /// Both ends hold it, so it can be given chunks.
    [[nodiscard]] bool is_usable() const noexcept {
        return state_ == State::up && session_->is_resumed();
    }
    [[nodiscard]] bool is_up() const noexcept { return state_ == State::up; }
    [[nodiscard]] bool is_winding_up() const noexcept { return state_ == State::dropped; }
    [[nodiscard]] bool owes_tally() const noexcept { return ours_.has_value(); }

    /// For a lane that is up: returns `use(ledger, outlet)`, and sees to what that has posted.
    template <typename Use>
    bool with_outlet(Use use) noexcept {
        session::Outlet outlet{*session_->transfers()};
        const bool result = use(traffic_->ledger, outlet);
        if (outlet.batched) hub_.poller.note_batch();
        if (outlet.posted) hub_.poller.heat(*this);
        return result;
    }
    [[nodiscard]] session::Ledger& ledger() noexcept { return traffic_->ledger; }

    bool poll() override;
    void flush(bool stranded) noexcept override;
    Awaits arm() noexcept override;
    void notice() noexcept override {
        if (is_up()) session_->notice();
    }
    bool audit() override { return is_up() && session_->audit(); }
    [[nodiscard]] bool has_session() const noexcept override { return true; }
    [[nodiscard]] bool polls_a_socket() const noexcept override { return true; }
    [[nodiscard]] bool has_messages() const noexcept override { return false; }
    [[nodiscard]] int descriptor() const noexcept override {
        return is_up() ? session_->descriptor() : -1;
    }

    Gauges gauges;

private:
    enum class State {
        free,
        up,
        dropped,  // Tallies are being exchanged, and chunks moved.
        spent,    // Wire-up has yet to be told.
    };

    void deliver(Tag /*tag*/, Bytes /*message*/) noexcept override {}
    std::byte* place(Bytes note, std::size_t size, std::size_t ahead) noexcept override;
    void placed(Bytes note, bool intact) noexcept override;
    void ended(std::error_code /*error*/) noexcept override { faulty_ = true; }
    void wake() noexcept override { hub_.poller.heat(*this); }

    [[nodiscard]] bool has_first_landed() noexcept;
    bool send_replies() noexcept;
    void report_end(wireup::Generation number, bool stalled);

    static constexpr bool takes_none = false;

    Hub& hub_;
    Endpoint& owner_;
    wireup::RailNumber rail_;
    State state_ = State::free;
    wireup::Generation number_ = 0;
    wireup::Generation newest_ = 0;  // That either end has held.
    std::unique_ptr<session::Session> session_;
    std::unique_ptr<session::Traffic> traffic_;
    std::optional<session::Tally> ours_;
    std::optional<session::Tally> theirs_;
    bool faulty_ = false;
    bool stalled_ = false;
};

}  // namespace ferry::core
