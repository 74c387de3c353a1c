#include "framework/net/modex_record.hpp"

#include <sys/stat.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstring>
#include <fstream>

namespace ferry::net {
namespace {

void visit_details(auto& codec, auto& entry) {
    codec.field(entry.address.bytes);
    codec.field(entry.kind);
    codec.field(entry.prefix);
    codec.field(entry.device);
    codec.field(entry.speed);
}

// A string or a list is a two-byte count and then its elements.
class Writer {
public:
    template <typename T>
    void field(const T& value) {
        const Bytes raw = bytes_of(value);
        bytes.insert(bytes.end(), raw.begin(), raw.end());
    }
    void field(const std::string& text) { list(text, UINT8_MAX); }
    void field(const PublishedAddress& entry) {
        field(std::uint8_t{entry.address.v6});
        visit_details(*this, entry);
    }
    template <typename List>
    void list(const List& entries, std::size_t limit) {
        const std::size_t count = std::min(entries.size(), limit);
        field(static_cast<std::uint16_t>(count));
        for (std::size_t i = 0; i < count; ++i) field(entries[i]);
    }

    std::vector<std::byte> bytes;
};

class Reader {
public:
    explicit Reader(Bytes bytes) : rest_(bytes) {}

    template <typename T>
    void field(T& value) {
        valid_ = valid_ && rest_.size() >= sizeof value;
        if (!valid_) return;
        std::memcpy(&value, rest_.data(), sizeof value);
        rest_ = rest_.subspan(sizeof value);
    }
    void field(std::string& text) { list(text, UINT8_MAX); }
    void field(PublishedAddress& entry) {
        std::uint8_t v6 = 0;
        field(v6);
        visit_details(*this, entry);
        entry.address.v6 = v6 != 0;
        valid_ = valid_ && v6 <= 1 && entry.kind <= Nic::Kind::loopback &&
                 entry.prefix <= entry.address.bits();
    }
    template <typename List>
    void list(List& entries, std::size_t limit) {
        std::uint16_t count = 0;
        field(count);
        valid_ = valid_ && count <= std::min(limit, rest_.size());
        if (!valid_) return;
        entries.resize(count);
        for (auto& entry : entries) field(entry);
    }

    [[nodiscard]] bool read_exactly() const noexcept { return valid_ && rest_.empty(); }

private:
    Bytes rest_;
    bool valid_ = true;
};

// Defines the wire layout, for both encoding and decoding.
void visit(auto& codec, auto& record) {
    codec.field(record.name.job);
    codec.field(record.name.rank);
    codec.field(record.host_name);
    codec.field(record.host.boot_id);
    codec.field(record.host.network_namespace);
    codec.field(record.key);
    codec.list(record.components, ModexRecord::max_entries);
    codec.field(record.socket_name);
    codec.field(record.port);
    codec.list(record.addresses, ModexRecord::max_addresses);
    codec.list(record.notices, ModexRecord::max_entries);
    codec.field(record.fabric.component);
    codec.list(record.fabric.address, Fabric::longest_address);
}

}  // namespace

HostIdentity HostIdentity::here() {
    constexpr const char* boot_id = "/proc/sys/kernel/random/boot_id";
    constexpr const char* network = "/proc/thread-self/ns/net";
    HostIdentity identity;
    if (!(std::ifstream(boot_id) >> identity.boot_id))
        throw std::system_error(last_error(), boot_id);
    struct stat status {};
    if (stat(network, &status) != 0) throw std::system_error(last_error(), network);
    identity.network_namespace = status.st_ino;
    return identity;
}

std::string host_name() {
    utsname system{};
    uname(&system);
    return system.nodename;
}

std::vector<PublishedAddress> addresses_to_publish(const std::vector<Nic>& nics) {
    std::vector<PublishedAddress> addresses;
    std::size_t link_locals = 0;
    for (const Nic& nic : nics) {
        const PublishedAddress entry{nic.subnet.address, nic.kind, std::uint8_t(nic.subnet.prefix),
                                     nic.index, nic.speed};
        const auto is_same = [&](const auto& each) { return each.address == entry.address; };
        if (!nic.selected || std::ranges::any_of(addresses, is_same)) continue;
        if (nic.kind == Nic::Kind::link_local && ++link_locals > max_link_local) continue;
        // Loopback comes last in the list of NICs, and must not be crowded out by containers.
        const bool is_full = addresses.size() >= ModexRecord::max_addresses;
        addresses.insert(
            nic.kind == Nic::Kind::loopback && is_full ? addresses.begin() : addresses.end(),
            entry);
    }
    addresses.resize(std::min(addresses.size(), ModexRecord::max_addresses));
    return addresses;
}

std::optional<ModexRecord> ModexRecord::decode(Bytes bytes) {
    Reader reader(bytes);
    Magic magic{};
    reader.field(magic);
    if (magic != protocol_magic) return std::nullopt;
    ModexRecord record;
    visit(reader, record);
    if (!reader.read_exactly()) return std::nullopt;
    return record;
}

bool ModexRecord::publishes(const Address& address) const noexcept {
    return std::ranges::any_of(
        addresses, [&](const PublishedAddress& each) { return each.address == address; });
}

std::uint32_t ModexRecord::tcp_speed() const noexcept {
    std::uint32_t fastest = 0;
    for (const PublishedAddress& each : addresses) {
        if (each.kind == Nic::Kind::network) fastest = std::max(fastest, each.speed);
    }
    return fastest;
}

std::vector<std::byte> ModexRecord::encode() const {
    Writer writer;
    writer.field(protocol_magic);
    visit(writer, *this);
    return std::move(writer.bytes);
}

}  // namespace ferry::net
