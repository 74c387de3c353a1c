#include "framework/net/contact_address.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "framework/net/keys.hpp"

namespace ferry::net {
namespace {

std::string job_for(const SigningKey& key) {
    return fmt::format("{}{:016x}", Name::no_modex_prefix, derive_word(key, "job"));
}

}  // namespace

ContactAddress::ContactAddress(std::uint32_t rank) : rank_(rank) {
    fill_randomly(secret_);
}

std::optional<ContactAddress> ContactAddress::decode(const ferry_address& address) noexcept {
    const auto decoded = std::bit_cast<ContactAddress>(address);
    const bool is_valid = decoded.version_ == protocol_magic.back() && decoded.rank_ < UINT32_MAX &&
                          decoded.ip_bytes() <= decoded.ips_.size();
    return is_valid ? std::optional(decoded) : std::nullopt;
}

bool ContactAddress::name_follows_from_key(const ModexRecord& record) {
    return record.name.job == job_for(record.key) && record.name.rank < UINT32_MAX;
}

HostIdentity ContactAddress::hash_of(const HostIdentity& host) {
    return {"", derive_word({}, fmt::format("{}/{}", host.boot_id, host.network_namespace))};
}

void ContactAddress::set_location(const ModexRecord& record) {
    host_ = record.host.network_namespace;
    port_ = record.port;
    std::vector<PublishedAddress> ranked = record.addresses;
    std::ranges::stable_sort(ranked, {}, [](const PublishedAddress& each) {
        return std::pair(each.kind, each.address.v6);
    });
    std::vector<Address> chosen;
    for (const PublishedAddress& each : ranked) {
        if (each.kind == Nic::Kind::loopback || ip_bytes() + each.address.bits() / 8 > ips_.size())
            continue;
        each.address.v6 ? ++ipv6_count_ : ++ipv4_count_;
        chosen.push_back(each.address);
    }
    std::ranges::stable_sort(chosen, {}, &Address::v6);
    std::uint8_t* next = ips_.data();
    for (const Address& each : chosen)
        next = std::copy_n(each.bytes.begin(), each.bits() / 8, next);
}

Name ContactAddress::name() const {
    return {job_for(key()), rank_};
}

SigningKey ContactAddress::key() const noexcept {
    return derive_key(secret_, "key");
}

std::string ContactAddress::socket_name() const {
    return fmt::format("ferry-{:016x}", derive_word(key(), "socket"));
}

ModexRecord ContactAddress::partial_record() const {
    ModexRecord record{.name = name(),
                       .host = {"", host_},
                       .key = key(),
                       .components = {port_ != 0 ? "tcp" : "sm"},
                       .socket_name = socket_name(),
                       .port = port_};
    const std::uint8_t* next = ips_.data();
    for (std::uint32_t i = 0; i < std::uint32_t{ipv4_count_} + ipv6_count_; ++i) {
        Address address{.v6 = i >= ipv4_count_};
        std::copy_n(next, address.bits() / 8, address.bytes.begin());
        next += address.bits() / 8;
        record.addresses.push_back(
            {address, address.is_link_local() ? Nic::Kind::link_local : Nic::Kind::network,
             std::uint8_t(address.bits()), i});
    }
    return record;
}

std::string ContactAddress::text() const {
    std::vector<std::string> ips;
    for (const PublishedAddress& each : partial_record().addresses)
        ips.push_back(each.address.text());
    return fmt::format("ferry://{}/{}?ip={}&port={}", name().job.substr(1), rank_,
                       fmt::join(ips, ","), port_);
}

}  // namespace ferry::net
