// IPv4 and IPv6 addresses, subnets and socket addresses. These are plain values, for any thread.
#pragma once

#include <sys/socket.h>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ferry::net {

struct SocketAddress {
    /// A name in the abstract namespace: no file, and visible in one network namespace only.
    static SocketAddress unix_abstract(std::string_view name);

    sockaddr* get() noexcept { return reinterpret_cast<sockaddr*>(&storage); }
    [[nodiscard]] const sockaddr* get() const noexcept {
        return reinterpret_cast<const sockaddr*>(&storage);
    }
    [[nodiscard]] std::uint16_t port() const noexcept;

    sockaddr_storage storage{};
    socklen_t size = sizeof storage;
};

struct Address {
    static std::optional<Address> parse(const std::string& text);
    /// Returns nullopt for a family other than IPv4 and IPv6.
    static std::optional<Address> of(const sockaddr* address);

    [[nodiscard]] unsigned bits() const noexcept { return v6 ? 128 : 32; }
    [[nodiscard]] bool is_loopback() const noexcept;
    [[nodiscard]] bool is_link_local() const noexcept;
    [[nodiscard]] std::string text() const;
    /// `scope` is the index of the interface through which a link-local address is meant.
    [[nodiscard]] SocketAddress with_port(std::uint16_t port, unsigned scope = 0) const;
    auto operator<=>(const Address&) const = default;

    bool v6 = false;
    std::array<std::uint8_t, 16> bytes{};
};

struct Subnet {
    /// "10.1.0.0/16", or an address alone.
    static std::optional<Subnet> parse(const std::string& text);

    [[nodiscard]] bool contains(const Address& other) const noexcept;
    /// The same subnet with the host bits of its address cleared.
    [[nodiscard]] Subnet masked() const noexcept;
    [[nodiscard]] std::string text() const;

    Address address;
    unsigned prefix = 0;
};

}  // namespace ferry::net
