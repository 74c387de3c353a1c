// The layout of a ferry_address, which stands in for a modex record where there is no modex. It has
// room only for enough to dial its context, which then hands over its whole record. The context's
// name, key and Unix socket all follow from one secret. It is a plain value, for any thread.
#pragma once

#include "framework/net/modex_record.hpp"

namespace ferry::net {

class ContactAddress {
public:
    /// With a new secret. It leads nowhere until set_location() has been called.
    explicit ContactAddress(std::uint32_t rank);
    /// Returns nullopt unless it is an address of this version of ferry.
    static std::optional<ContactAddress> decode(const ferry_address& address) noexcept;
    [[nodiscard]] ferry_address encode() const noexcept {
        return std::bit_cast<ferry_address>(*this);
    }

    /// Whether only the holder of the record's key can have that name.
    static bool name_follows_from_key(const ModexRecord& record);
    /// The form of a host's identity that an address has room for.
    static HostIdentity hash_of(const HostIdentity& host);

    /// Takes the host, the port and the best IP addresses from the context's own record.
    void set_location(const ModexRecord& record);

    [[nodiscard]] Name name() const;
    [[nodiscard]] SigningKey key() const noexcept;
    [[nodiscard]] std::string socket_name() const;
    /// A record that serves only for dialing the context.
    [[nodiscard]] ModexRecord partial_record() const;
    /// It does not reveal the secret.
    [[nodiscard]] std::string text() const;

private:
    [[nodiscard]] std::size_t ip_bytes() const noexcept {
        return 4U * ipv4_count_ + 16U * ipv6_count_;
    }

    std::uint8_t version_ = protocol_magic.back();
    std::uint8_t ipv4_count_ : 4 = 0;
    std::uint8_t ipv6_count_ : 4 = 0;
    std::uint16_t port_ = 0;
    std::uint32_t rank_;
    std::array<std::uint8_t, 16> secret_{};
    std::uint64_t host_ = 0;
    std::array<std::uint8_t, 24> ips_{};  // The IPv4 addresses come first.
};

}  // namespace ferry::net
