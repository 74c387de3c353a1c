// The actions that the connection manager takes on sockets, components and the data path. CmDriver
// implements them on the progress thread, and tests implement them in memory.
#pragma once

#include "framework/net/socket.hpp"
#include "framework/wireup/peer.hpp"

namespace ferry::wireup {

/// None of these may call back into the connection manager before it returns.
class CmIo : public Interface {
public:
    virtual void look_up(const Name& name) = 0;
    /// Asks whether the host program has joined with this job, without leaving the process. If it
    /// has, an AddJob command follows.
    virtual void inquire_about(const std::string& job) = 0;
    /// Within a host, the connection is made when this returns.
    virtual std::error_code dial(ConnectionId id, const net::Route& route) = 0;
    /// Sends the packet, and then its padding in a TCP segment of its own. That is zeros, unless
    /// its bytes are given.
    virtual std::error_code send(ConnectionId id, const Packet& packet, Bytes padding) = 0;
    virtual void hang_up(ConnectionId id) = 0;
    virtual net::RoundTrip round_trip(ConnectionId id) = 0;
    virtual std::optional<net::Address> local_address(ConnectionId id) = 0;
    /// Whether the connection could stay without crowding out some peer's only link.
    virtual bool can_spare_descriptor(ConnectionId id) = 0;

    /// The last few descriptors are kept for the application, and the few before them for accepts.
    enum class Descriptors { enough, only_for_accepts, none };
    virtual Descriptors descriptors_left() = 0;
    virtual void suspend_links(std::size_t count, bool on_fabric) = 0;

    // For the component that has published a fabric's address.
    virtual FabricRails fabric_rails(const Peer& peer, bool leads) = 0;
    virtual Fabric::LinkCount fabric_links() = 0;
    /// Comes before greet() and meet(). The index is among the fabric's rails.
    virtual void use_fabric_rail(ConnectionId id, const Peer& peer, std::size_t index) = 0;

    // The component's part. A descriptor in the greeting goes with the next packet.
    virtual std::error_code greet(ConnectionId id, const net::Transport& transport, bool leads,
                                  GreetingBytes& mine) = 0;
    virtual std::error_code meet(ConnectionId id, const net::Transport& transport, bool leads,
                                 const GreetingBytes& theirs) = 0;
    /// Hands the connection to the data path as the peer's link.
    virtual void establish(ConnectionId id, const Peer& peer) = 0;
    virtual void establish_lane(ConnectionId id, const Peer& peer, LaneName lane) = 0;
    /// Has the data path close any link that it still holds.
    virtual void close_old_link(const Peer& peer) = 0;
    virtual void give_up(const Peer& peer) = 0;

    // For counters, messages and the event log.
    virtual void report_break(const Peer& peer, const LinkBreak& cause) = 0;
    virtual void report_recovered(const Peer& peer) = 0;
    virtual void report_retry(const Peer& peer, const net::Route& route,
                              const Outcome& outcome) = 0;
    /// `peer` is null until the hello is identified. A stranger has not proven to be from the job.
    virtual void report_rejected(const Peer* peer, bool is_stranger,
                                 const std::optional<net::Address>& source,
                                 const Outcome& outcome) = 0;
    /// The peer has become overdue, or has ceased to be.
    virtual void report_overdue(const Peer& peer) = 0;
    virtual void report_foreign_source(const Peer& peer, const net::Address& source) = 0;
    virtual void report_rail(const Peer& peer, const net::Rail& rail, RailEvent event) = 0;
    /// The peer has its first link, or one by another transport than `before`.
    virtual void report_transport(const Peer& peer, const net::Transport* before) = 0;
};

}  // namespace ferry::wireup
