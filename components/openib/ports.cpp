#include "ports.hpp"

#include <endian.h>
#include <fmt/format.h>
#include <net/if.h>

#include <algorithm>

namespace ferry::openib {
namespace {

constexpr std::uint16_t full_membership = 0x8000;

// The list has devices, or ports such as mlx5_0:1.
bool is_listed(const Port& port, const std::vector<std::string>& list) {
    return std::ranges::any_of(list, [&](const std::string& word) {
        return word == port.context->device->name || word == port.name();
    });
}

// In Mb/s, or 0 if it is not known. Each field has one bit set.
std::uint32_t speed_of(const ibv_port_attr& state) {
    constexpr std::array<std::uint32_t, 9> lanes{1, 4, 8, 12, 2};
    constexpr std::array<std::uint32_t, 9> lane_speeds{2500,   5000,   10'000, 10'000,
                                                       14'000, 25'000, 50'000, 100'000};
    return lanes[unsigned(std::countr_zero(state.active_width))] *
           lane_speeds[unsigned(std::countr_zero(state.active_speed))];
}

// The containers that share an adapter all find their addresses in its table.
bool is_of_this_namespace(const ibv_gid_entry& entry) {
    std::array<char, IF_NAMESIZE> name{};
    return entry.ndev_ifindex == 0 || if_indextoname(entry.ndev_ifindex, name.data()) != nullptr ||
           errno != ENXIO;
}

// The key that is asked for, or else the first. One with full membership goes before the others,
// since two limited members cannot talk to each other.
bool choose_partition(Port& port) {
    std::optional<std::uint16_t> chosen;
    for (std::uint16_t index = 0; index < port.state.pkey_tbl_len; ++index) {
        __be16 raw = 0;
        if (ibv_query_pkey(port.context.get(), port.number, index, &raw) != 0) break;
        const bool is_full = (be16toh(raw) & full_membership) != 0;
        const auto partition = std::uint16_t(be16toh(raw) % full_membership);
        if (partition == 0 || (port.only_partition != 0 && partition != port.only_partition) ||
            (chosen && !is_full))
            continue;
        chosen = port.record.partition = partition;
        port.pkey_index = index;
        if (is_full) break;
    }
    return chosen.has_value();
}

const char* why_unselected(const Port& port, const Values& values) {
    const std::vector<std::string> included = values.list("btl_openib_if_include");
    if (!included.empty() && !is_listed(port, included)) return "not in btl_openib_if_include";
    return is_listed(port, values.list("btl_openib_if_exclude")) ? "in btl_openib_if_exclude"
                                                                 : nullptr;
}

bool is_asked_for(const Values& values) {
    const std::vector<std::string> selected = values.list("btl");
    return !values.text("btl_openib_if_include").empty() ||
           (!values.text("btl").starts_with('^') && std::ranges::count(selected, "openib") > 0);
}

// Empty if it can be used.
std::string why_unusable(Port& port, const Values& values) {
    const char* fault = port.refresh();
    if (port.context->device->transport_type != IBV_TRANSPORT_IB)
        return "it is neither InfiniBand nor RoCE";
    if (port.limits.max_srq == 0) return "it has no shared receive queues";
    if (fault != nullptr) return fault;
    const char* doubt = is_asked_for(values) ? nullptr : Adapter::of(port.limits).why_not_default;
    return doubt == nullptr
               ? ""
               : fmt::format("{}, so it is used only if btl_openib_if_include names it", doubt);
}

void describe(Port& port, const Values& values, const Machine& machine) {
    PortRecord& record = port.record;
    port.name().copy(record.name.data(), record.name.size());
    record.speed = speed_of(port.state);
    record.flags = (port.is_infiniband() ? PortRecord::infiniband : 0) |
                   (machine.is_near(port.context->device->ibdev_path) ? PortRecord::near : 0) |
                   (is_asked_for(values) ? PortRecord::asked_for : 0);
    record.gids = WireGids::of(port.gids);
}

std::vector<Port> in_order_of_preference(std::vector<Port> ports, const Machine& machine) {
    std::ranges::sort(ports, [](const Port& a, const Port& b) {
        return strverscmp(a.name().c_str(), b.name().c_str()) < 0;
    });
    std::array<std::uint16_t, 2> counts{};
    std::vector<PortRecord> records;
    for (Port& port : ports) {
        port.record.position = counts[port.is_infiniband() ? 1 : 0]++;
        records.push_back(port.record);
    }
    std::vector<Port> ordered;
    for (const std::size_t index : rank_ports(records, [&] { return machine.local_index(); })) {
        if (ordered.size() < max_ports) ordered.push_back(std::move(ports[index]));
    }
    return ordered;
}

}  // namespace

std::string Port::name() const {
    return fmt::format("{}:{}", context->device->name, number);
}

const char* Port::refresh() {
    gids.clear();
    if (ibv_query_port(context.get(), number, &state) != 0) return "its state cannot be read";
    if (state.state != IBV_PORT_ACTIVE) {
        return state.state == IBV_PORT_INIT ? "not active: is a subnet manager running?" : "down";
    }
    if (!choose_partition(*this))
        return only_partition != 0 ? "not in the partition of btl_openib_pkey" : "in no partition";
    std::vector<ibv_gid_entry> table(std::size_t(state.gid_tbl_len) * limits.phys_port_cnt);
    const ssize_t count = ibv_query_gid_table(context.get(), table.data(), table.size(), 0);
    if (count < 0) return "its GID table cannot be read";
    table.resize(std::size_t(count));
    for (const ibv_gid_entry& entry : table) {
        if (entry.port_num != number ||
            (only_gid >= 0 ? entry.gid_index != only_gid : !is_of_this_namespace(entry)))
            continue;
        gids.push_back(
            {std::to_array(entry.gid.raw), ibv_gid_type(entry.gid_type), entry.gid_index});
    }
    rank_gids(gids);
    if (!gids.empty()) return nullptr;
    return only_gid >= 0 ? "no GID at btl_openib_gid_index"
                         : "no GID: give its interface an address";
}

void FoundPorts::add_fault(std::string_view name, std::string_view what) {
    faults += fmt::format("{}{}: {}", faults.empty() ? "" : "; ", name, what);
}

FoundPorts find_ports(const Values& values, const Machine& machine) {
    if (!values.text("btl_openib_if_include").empty() &&
        !values.text("btl_openib_if_exclude").empty())
        throw std::runtime_error("btl_openib_if_include and btl_openib_if_exclude are both set");
    int count = 0;
    errno = 0;
    const Owner<ibv_device*, ibv_free_device_list> devices(ibv_get_device_list(&count));
    if (!devices || count == 0) {
        throw std::runtime_error(
            fmt::format("{} (see ibv_devices; is the driver loaded, and /dev/infiniband visible?)",
                        devices           ? "there is no RDMA device"
                        : errno == ENOSYS ? "the kernel has no RDMA support"
                                          : verb_error().message()));
    }

    FoundPorts found;
    for (ibv_device* device : std::span(devices.get(), std::size_t(count))) {
        for (unsigned number = 1, last = 1; number <= last; ++number) {
            errno = 0;
            Port port{DeviceContext(ibv_open_device(device)), std::uint8_t(number),
                      values.integer("btl_openib_gid_index"),
                      std::uint16_t(values.integer("btl_openib_pkey") % full_membership)};
            if (const std::error_code error =
                    port.context ? verb_error(ibv_query_device(port.context.get(), &port.limits))
                                 : verb_error()) {
                found.add_fault(device->name, error.message());
                break;
            }
            last = port.limits.phys_port_cnt;
            const char* unselected = why_unselected(port, values);
            const std::string fault =
                unselected != nullptr ? unselected : why_unusable(port, values);
            found.has_active_port |= port.state.state == IBV_PORT_ACTIVE;
            if (fault.empty()) {
                describe(found.ports.emplace_back(std::move(port)), values, machine);
            } else {
                found.add_fault(port.name(), fault);
            }
        }
    }
    found.ports = in_order_of_preference(std::move(found.ports), machine);
    return found;
}

}  // namespace ferry::openib
