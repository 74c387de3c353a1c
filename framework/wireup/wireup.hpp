// Joins the switchboard to real sockets, timers and components. Runs on the progress thread.
#pragma once

#include <atomic>
#include <list>

#include "framework/core/log.hpp"
#include "framework/mca/components.hpp"
#include "framework/wireup/news.hpp"
#include "framework/wireup/outages.hpp"
#include "framework/wireup/socket.hpp"
#include "framework/wireup/switchboard.hpp"
#include "framework/wireup/waking_clock.hpp"
#include "progress/loop.hpp"

namespace ferry::wireup {

class Wireup final : Wires {
public:
    struct Surroundings {
        progress::Loop& loop;
        const mca::Components& components;
        help::Text selection;
        core::Log& log;
        std::function<void(const Name&)> look_up;
        std::function<void(const std::string&)> inquire_about;
        std::function<void(News)> tell;
    };

    Wireup(Surroundings surroundings, Switchboard::Settings settings,
           std::vector<Descriptor>&& listeners);

    /// Gives the switchboard an event: `event(switchboard, now)`.
    template <typename Event>
    void feed(Event event) {
        timer_.after({});  // In case the event throws.
        event(switchboard_, now());
        settle();
    }

    // Any thread.
    [[nodiscard]] const Switchboard::Settings& settings() const noexcept {
        return switchboard_.settings();
    }
    [[nodiscard]] std::uint64_t strangers() const noexcept {
        return strangers_.load(std::memory_order_relaxed);
    }

private:
    struct Socket {
        Socket(Descriptor opened, progress::Loop& loop, std::function<void()> on_ready)
            : descriptor(std::move(opened)), ready(loop, std::move(on_ready)) {}

        Descriptor descriptor;
        progress::Event ready;
    };
    struct Connection : Socket {
        using Socket::Socket;
        Connection(const Connection&) = delete;
        Connection& operator=(const Connection&) = delete;
        ~Connection() {
            if (connecting) reset_on_close(descriptor);
        }

        bool connecting = false;
        std::optional<Route> route;  // If this end dialed.
        const mca::Candidate* candidate = nullptr;
        std::unique_ptr<Joint> joint;
        Descriptor to_pass;
        Descriptor passed;
    };

    void look_up(const Name& name) override { around_.look_up(name); }
    void inquire_about(const std::string& job) override { around_.inquire_about(job); }
    std::error_code dial(ConnectionId id, const Route& route) override;
    std::error_code send(ConnectionId id, const Packet& packet) override;
    void hang_up(ConnectionId id) override { connections_.erase(id); }
    RoundTrip round_trip(ConnectionId id) override;
    bool can_spare_descriptor(ConnectionId id) override;
    std::error_code greet(ConnectionId id, const Carrier& carrier, bool leads,
                          GreetingBytes& mine) override;
    std::error_code meet(ConnectionId id, const Carrier& carrier, bool leads,
                         const GreetingBytes& theirs) override;
    void establish(ConnectionId id, const Peer& peer) override;
    void establish_lane(ConnectionId id, const Peer& peer, LaneName lane) override;
    void unlink(const Peer& peer) override { around_.tell({peer.name, News::Unlinked{}}); }
    void give_up(const Peer& peer) override;
    void note_retry(const Peer& peer, const Route& route, const Outcome& outcome) override;
    void note_turned_away(const Peer* peer, bool is_stranger, const std::optional<Address>& source,
                          const Outcome& outcome) override;
    void note_overdue(const Peer& peer) override { outages_.note_overdue(peer); }
    void note_foreign_source(const Peer& peer, const Address& source) override;
    void note_rail(const Peer& peer, const Rail& rail, RailNews news) override {
        outages_.note(peer, rail, news);
    }

    void note_fallback(const Peer& peer, const Carrier& from, const Carrier& to) override {
        outages_.note_fallback(peer, from, to);
    }

    Time now() noexcept { return clock_.now(Clock::now()); }
    bool keep_a_reserve();
    bool make_room_to_accept(std::error_code error);
    Joint* joint_of(Connection& connection, const Carrier& carrier, bool leads);
    void watch_events_of(Component& component);
    Link finish(ConnectionId id);
    void accept_from(Socket& listener);
    Connection& track(ConnectionId id, Descriptor socket);
    void serve(ConnectionId id);
    void settle();
    [[nodiscard]] help::Text who(const Peer& peer) const;

    Surroundings around_;
    Switchboard switchboard_;
    Outages outages_{settings(), around_.log};
    WakingClock clock_{settings().patience.connect / 30};
    Descriptor reserve_;  // Given up when no other is left, so that a peer can be told of that.
    std::map<int, Socket> listeners_;
    std::list<progress::Event> device_events_;
    std::map<ConnectionId, Connection> connections_;
    progress::Event timer_;
    std::atomic<std::uint64_t> strangers_{0};
    bool reported_shortage_ = false;
    bool told_settled_ = false;
};

}  // namespace ferry::wireup
