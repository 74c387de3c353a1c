#include "framework/net/address.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/un.h>

#include <algorithm>
#include <charconv>
#include <cstring>

namespace ferry::net {
namespace {

template <typename Family>
SocketAddress stored(const Family& address, std::size_t size = sizeof(Family)) {
    SocketAddress result{.size = static_cast<socklen_t>(size)};
    std::memcpy(&result.storage, &address, sizeof address);
    return result;
}

}  // namespace

SocketAddress SocketAddress::unix_abstract(std::string_view name) {
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    const std::size_t copied = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
    return stored(address, offsetof(sockaddr_un, sun_path) + 1 + copied);
}

std::uint16_t SocketAddress::port() const noexcept {
    sockaddr_in address{};  // Both families keep the port in the same place.
    std::memcpy(&address, &storage, sizeof address);
    return ntohs(address.sin_port);
}

std::optional<Address> Address::parse(const std::string& text) {
    Address address{.v6 = text.find(':') != std::string::npos};
    const int family = address.v6 ? AF_INET6 : AF_INET;
    if (inet_pton(family, text.c_str(), address.bytes.data()) != 1) return std::nullopt;
    return address;
}

std::optional<Address> Address::of(const sockaddr* address) {
    if (address == nullptr) return std::nullopt;
    Address result{.v6 = address->sa_family == AF_INET6};
    if (result.v6) {
        std::memcpy(&result.bytes, &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr, 16);
    } else if (address->sa_family == AF_INET) {
        std::memcpy(&result.bytes, &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, 4);
    } else {
        return std::nullopt;
    }
    return result;
}

bool Address::is_loopback() const noexcept {
    return v6 ? std::memcmp(&bytes, &in6addr_loopback, sizeof bytes) == 0 : bytes[0] == 127;
}

bool Address::is_link_local() const noexcept {
    return v6 ? bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80 : bytes[0] == 169 && bytes[1] == 254;
}

std::string Address::text() const {
    std::array<char, INET6_ADDRSTRLEN> buffer{};
    return inet_ntop(v6 ? AF_INET6 : AF_INET, bytes.data(), buffer.data(), buffer.size());
}

SocketAddress Address::with_port(std::uint16_t port, unsigned scope) const {
    if (v6) {
        sockaddr_in6 address{AF_INET6, htons(port), 0, {}, scope};
        std::memcpy(&address.sin6_addr, &bytes, sizeof address.sin6_addr);
        return stored(address);
    }
    sockaddr_in address{AF_INET, htons(port), {}, {}};
    std::memcpy(&address.sin_addr, &bytes, sizeof address.sin_addr);
    return stored(address);
}

std::optional<Subnet> Subnet::parse(const std::string& text) {
    const std::size_t slash = text.find('/');
    const auto address = Address::parse(text.substr(0, slash));
    if (!address) return std::nullopt;
    Subnet subnet{*address, address->bits()};
    if (slash == std::string::npos) return subnet;
    const char* end = text.data() + text.size();
    const auto parsed = std::from_chars(&text[slash + 1], end, subnet.prefix);
    if (parsed.ec != std::errc() || parsed.ptr != end || subnet.prefix > address->bits()) return {};
    return subnet;
}

bool Subnet::contains(const Address& other) const noexcept {
    return Subnet{other, prefix}.masked().address == masked().address;
}

Subnet Subnet::masked() const noexcept {
    Subnet network = *this;
    for (unsigned byte = 0; byte < address.bytes.size(); ++byte) {
        const unsigned kept = std::clamp(prefix, 8 * byte, 8 * byte + 8) - 8 * byte;
        network.address.bytes[byte] &= std::uint8_t(0xff00U >> kept);
    }
    return network;
}

std::string Subnet::text() const {
    return address.text() + "/" + std::to_string(prefix);
}

}  // namespace ferry::net
