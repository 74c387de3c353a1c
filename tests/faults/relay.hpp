// A proxy between a dialer and a real listener that injects faults. It runs on a thread of its own.
#pragma once

#include <thread>

#include "framework/net/socket.hpp"
#include "tests/support/job.hpp"

namespace ferry::test {

class Relay {
public:
    enum class Verdict { pass, close, reset, silence };
    /// A piece that is about to be passed on. Within a handshake, that is one packet.
    struct Piece {
        std::size_t connection;  ///< Counted from 0.
        std::size_t before;      ///< Bytes that the connection has carried, both ways.
        bool from_dialer;
        Bytes bytes;
    };
    using Filter = std::function<Verdict(const Piece&)>;

    /// Relays to the process that published `record`: its Unix socket if it has one, or its port.
    Relay(const RecordBytes& record, Filter filter, const char* source = nullptr);
    Relay(const Relay&) = delete;
    Relay& operator=(const Relay&) = delete;
    ~Relay();

    /// The same record, leading here.
    [[nodiscard]] const RecordBytes& record() const { return record_; }
    /// How many verdicts were not `pass`.
    [[nodiscard]] std::size_t faults() const { return faults_; }
    /// Why each connection that has ended by itself did so.
    [[nodiscard]] std::string endings() const;

private:
    struct Connection {
        std::size_t number;
        std::array<Descriptor, 2> ends;  // The dialer's, and the listener's.
        std::size_t carried = 0;
        bool silenced = false;
    };

    void run();
    bool forward(Connection& connection, std::size_t from);
    bool end(const Connection& connection, const char* doing, std::error_code error);

    Filter filter_;
    net::Route target_;
    RecordBytes record_;
    Descriptor listener_;
    std::atomic<std::size_t> faults_ = 0;
    std::atomic<bool> stopping_ = false;
    mutable std::mutex mutex_;  // For `endings_`.
    std::string endings_;
    std::thread thread_;
};

/// Resets each connection after a seeded number of bytes, and with it loses what it was holding.
Relay::Filter reset_now_and_then(std::uint32_t seed, const std::atomic<bool>& enough);

/// Where the process that published `record` listens.
net::Route route_to(const RecordBytes& record);
/// A connected socket on which calls block, or an empty one.
Descriptor connect_to(const net::Route& route);

}  // namespace ferry::test
