// Connects the connection manager to real sockets, timers and components. It runs on the progress
// thread.
#pragma once

#include <atomic>
#include <list>

#include "framework/base/log.hpp"
#include "framework/mca/components.hpp"
#include "framework/net/socket.hpp"
#include "framework/wireup/connection_manager.hpp"
#include "framework/wireup/events.hpp"
#include "framework/wireup/explain/link_events.hpp"
#include "framework/wireup/explain/outages.hpp"
#include "framework/wireup/modex_client.hpp"
#include "framework/wireup/pausable_clock.hpp"
#include "progress/loop.hpp"

namespace ferry::wireup {

class CmDriver final : CmIo {
public:
    struct Dependencies {
        progress::Loop& loop;
        const mca::Components& components;
        help::Text selection;
        Log& log;
        ModexClient& modex;
        /// Shared, since the modex may answer after the close.
        std::shared_ptr<CmCommandQueue> commands;
        std::function<void(CmEvent)> post;
    };

    CmDriver(Dependencies dependencies, CmSettings settings, std::vector<Descriptor>&& listeners);

    // Any thread may call these three.
    /// Ends the event loop.
    void stop() noexcept {
        stopping_.store(true, std::memory_order_relaxed);
        deps_.commands->posted.signal();
    }
    [[nodiscard]] const CmSettings& settings() const noexcept {
        return connection_manager_.settings();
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
        ~Connection() {
            if (connecting) net::reset_on_close(descriptor);
        }

        bool connecting = false;
        std::optional<net::Route> route;  // If this end dialed.
        const mca::Candidate* component = nullptr;
        const net::ModexRecord* peer_on_fabric = nullptr;
        std::size_t fabric_rail = 0;
        std::unique_ptr<Joint> joint;
        Descriptor to_pass;
        Descriptor passed;
    };

    void look_up(const Name& name) override;
    void inquire_about(const std::string& job) override;
    std::error_code dial(ConnectionId id, const net::Route& route) override;
    std::error_code send(ConnectionId id, const Packet& packet, Bytes padding) override;
    void hang_up(ConnectionId id) override { connections_.erase(id); }
    net::RoundTrip round_trip(ConnectionId id) override { return net::round_trip_of(socket(id)); }
    std::optional<net::Address> local_address(ConnectionId id) override {
        return net::local_address(socket(id));
    }
    bool can_spare_descriptor(ConnectionId id) override { return socket(id).is_far_below_limit(); }
    Descriptors descriptors_left() override;
    void suspend_links(std::size_t count, bool on_fabric) override {
        deps_.post({{}, CmEvent::SuspendLinks{count, on_fabric}});
    }
    FabricRails fabric_rails(const Peer& peer, bool leads) override {
        return fabric().rails_to(peer.record->fabric.address, leads, tcp_speed_with(*peer.record));
    }
    Fabric::LinkCount fabric_links() override { return fabric().links(); }
    void use_fabric_rail(ConnectionId id, const Peer& peer, std::size_t index) override {
        connections_.at(id).peer_on_fabric = &*peer.record;
        connections_.at(id).fabric_rail = index;
    }
    std::error_code greet(ConnectionId id, const net::Transport& transport, bool leads,
                          GreetingBytes& mine) override;
    std::error_code meet(ConnectionId id, const net::Transport& transport, bool leads,
                         const GreetingBytes& theirs) override;
    void establish(ConnectionId id, const Peer& peer) override;
    void establish_lane(ConnectionId id, const Peer& peer, LaneName lane) override;
    void close_old_link(const Peer& peer) override {
        deps_.post({peer.name, CmEvent::ReconnectFailed{}});
    }
    void give_up(const Peer& peer) override;
    void report_break(const Peer& peer, const LinkBreak& cause) override {
        events_.on_break(peer, cause);
    }
    void report_recovered(const Peer& peer) override { events_.on_recovered(peer); }
    void report_retry(const Peer& peer, const net::Route& route, const Outcome& outcome) override;
    void report_rejected(const Peer* peer, bool is_stranger,
                         const std::optional<net::Address>& source,
                         const Outcome& outcome) override;
    void report_overdue(const Peer& peer) override { outages_.report_overdue(peer); }
    void report_foreign_source(const Peer& peer, const net::Address& source) override;
    void report_rail(const Peer& peer, const net::Rail& rail, RailEvent event) override {
        outages_.report_rail(peer, rail, event);
        events_.on_rail(peer, rail, event);
    }
    void report_transport(const Peer& peer, const net::Transport* before) override;

    Time now() noexcept { return clock_.now(Clock::now()); }
    const Descriptor& socket(ConnectionId id) { return connections_.at(id).descriptor; }
    [[nodiscard]] const Name& self() const noexcept { return settings().self.name; }
    Fabric& fabric() { return *deps_.components.with_fabric()->component->fabric(); }
    [[nodiscard]] std::uint32_t tcp_speed_with(const net::ModexRecord& peer) const noexcept {
        return std::min(settings().self.tcp_speed(), peer.tcp_speed());
    }
    void report_shortage(std::error_code error);
    bool keep_a_reserve();
    bool make_room_to_accept(std::error_code error);
    Joint* joint_of(Connection& connection, const net::Transport& transport, bool leads);
    void watch_events_of(Component& component);
    Link finish(ConnectionId id);
    void accept_from(Socket& listener);
    Connection& track(ConnectionId id, Descriptor socket);
    void serve(ConnectionId id);
    void run_commands();
    void run_timers();

    Dependencies deps_;
    ConnectionManager connection_manager_;
    Outages outages_{settings(), deps_.log};
    LinkEvents events_{settings(), deps_.log};
    PausableClock clock_{settings().timeouts.connect / 30};
    Descriptor reserve_;  // Closed at EMFILE, so that a peer can be accepted and told why.
    std::map<int, Socket> listeners_;
    std::list<progress::Event> device_events_;
    std::map<ConnectionId, Connection> connections_;
    progress::Event timer_{deps_.loop, [this] { run_timers(); }};
    progress::Event commands_arrived_{deps_.loop, [this] { run_commands(); }};
    std::atomic<bool> stopping_{false};        // Ordered by the command queue's eventfd.
    std::atomic<std::uint64_t> strangers_{0};  // A counter that orders nothing, so relaxed.
    std::size_t network_peers_ = 0;            // Those that have ever been linked.
    bool reported_shortage_ = false;
    bool posted_close_done_ = false;
};

}  // namespace ferry::wireup
