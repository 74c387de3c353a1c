// The record that a process publishes once through the modex: its name, its host, its key and its
// addresses. It is a plain value, for any thread.
#pragma once

#include <ferry/component.hpp>

#include <array>
#include <bit>
#include <optional>

#include "framework/base/name.hpp"
#include "framework/net/interfaces.hpp"

namespace ferry::net {

static_assert(std::endian::native == std::endian::little, "the wire formats are little-endian");

/// Opens every packet and record. The last byte is the version of all wire formats.
using Magic = std::array<char, 6>;
inline constexpr Magic protocol_magic{'f', 'e', 'r', 'r', 'y', 4};

using SigningKey = std::array<std::uint8_t, 32>;

/// Equal for two processes exactly when they share loopback and abstract sockets.
struct HostIdentity {
    static HostIdentity here();
    auto operator<=>(const HostIdentity&) const = default;

    std::string boot_id;
    std::uint64_t network_namespace = 0;
};

std::string host_name();

struct PublishedAddress {
    Address address;
    Nic::Kind kind = Nic::Kind::network;
    std::uint8_t prefix = 0;
    std::uint32_t device = 0;  ///< The interface's index on its own host.
    std::uint32_t speed = 0;
};

/// Each container adds a link-local address, which a peer would have to try by each of its own
/// interfaces. The first are those of the fastest and the oldest interfaces, which are the NICs.
inline constexpr std::size_t max_link_local = 16;

/// The selected addresses, each once, and no more than a record holds.
std::vector<PublishedAddress> addresses_to_publish(const std::vector<Nic>& nics);

/// The ports of a component that has a fabric of its own, in that component's format.
struct PublishedFabric {
    std::string component{};  ///< Empty if there is none.
    std::vector<std::byte> address{};
};

struct ModexRecord {
    // Encoding truncates the lists below to these lengths.
    static constexpr std::size_t max_addresses = 1024;
    static constexpr std::size_t max_entries = 64;

    /// Returns nullopt unless the bytes are a whole record of this version of ferry.
    static std::optional<ModexRecord> decode(Bytes bytes);
    [[nodiscard]] std::vector<std::byte> encode() const;
    [[nodiscard]] bool publishes(const Address& address) const noexcept;
    [[nodiscard]] bool shares_fabric_with(const ModexRecord& peer) const noexcept {
        return !fabric.component.empty() && fabric.component == peer.fabric.component;
    }
    /// Of its fastest NIC, in Mb/s, or 0 if no driver knows.
    [[nodiscard]] std::uint32_t tcp_speed() const noexcept;

    Name name;
    std::string host_name{};  ///< For messages only.
    HostIdentity host{};
    SigningKey key{};
    std::vector<std::string> components{};  ///< None if the process failed to open.
    std::string socket_name{};              ///< Of its Unix socket, if it has one.
    std::uint16_t port = 0;
    std::vector<PublishedAddress> addresses{};
    std::vector<std::uint64_t> notices{};  ///< Digests of start-up messages that have been printed.
    PublishedFabric fabric{};
};

}  // namespace ferry::net
