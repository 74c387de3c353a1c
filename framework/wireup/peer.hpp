// The connection manager's state for one peer. Only the progress thread uses it.
#pragma once

#include "framework/wireup/rail_monitor.hpp"

namespace ferry::wireup {

using ConnectionId = std::uint64_t;

struct Peer {
    enum class State {
        idle,      ///< Nobody here has asked for it.
        fetching,  ///< A link is wanted, and the record has not come.
        dialing,
        linked,
        suspended,  ///< Its link has been closed to make room, and no new one is wanted yet.
        ended,
    };
    enum class Ending { no_record, bad_record, no_route, no_link, given_up, closed };

    [[nodiscard]] bool has_whole_record() const noexcept { return record && !needs_introduction; }

    Name name;
    State state = State::idle;
    Ending ending = Ending::closed;  ///< Once it has ended.
    bool is_overdue = false;         ///< It has been awaited for the connect timeout.

    std::optional<net::ModexRecord> record{};
    bool needs_introduction = false;  ///< The record has only what a ferry_address tells.
    unsigned lookups = 0;
    Time next_lookup = never;

    /// The number of the newest link granted. That link is dead unless it is up or being confirmed.
    Generation generation = 0;
    ConnectionId granted_connection = 0;  ///< Between its grant and the end of its handshake.
    /// Once a session has used a stream, it holds bytes that only another stream can replay.
    bool needs_stream = false;
    /// This end is closing, and has no use for a link.
    bool connect_cancelled = false;
    Time linked_at{};
    std::error_code broke_with{};
    const net::Transport* transport = nullptr;  ///< Of the newest link.
    unsigned transport_failures = 0;            ///< Its links in a row that carried nothing.
    /// A transport that has kept failing. It is left out until another has worked or, if it has
    /// rails on a fabric, until one of those has.
    const net::Transport* disabled = nullptr;
    std::string fabric_fault{};  ///< Why the fabric last failed, at either end.
    Time first_dial{};           ///< No dial starts before this.
    Time queued_since = never;   ///< While its dial waits for a descriptor or a queue pair.
    bool has_turn = false;       ///< It has just left that queue.

    RailMonitor rails{};
    net::KnownHost* host = nullptr;  ///< Once a handshake with this peer has passed.
    Time last_overdue = never;
    Dialer::History history{};
    std::optional<Dialer> dialer{};
    std::vector<ConnectionId> connections{};
};

}  // namespace ferry::wireup
