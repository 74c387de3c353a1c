#include "ports.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace ferry::openib {
namespace {

std::string name_of(const Port& port) {
    return fmt::format("{}:{}", port.context->device->name, port.number);
}

void add_fault_of(std::string& faults, std::string_view name, std::string_view what) {
    faults += fmt::format("{}{}: {}", faults.empty() ? "" : "; ", name, what);
}

// The list has devices, or ports such as mlx5_0:1.
bool is_listed(const Port& port, const std::vector<std::string>& list) {
    return std::ranges::any_of(list, [&](const std::string& word) {
        return word == port.context->device->name || word == name_of(port);
    });
}

// A key for sorting ports by speed. The speed flags rise with the speed; the width flags do not.
std::pair<int, int> speed_of(const ibv_port_attr& state) {
    const int lanes = state.active_width == 16  ? 2
                      : state.active_width == 1 ? 1
                                                : std::countr_zero(state.active_width) * 4;
    return {lanes * state.active_speed, state.link_layer == IBV_LINK_LAYER_INFINIBAND};
}

const char* why_unusable(Port& port, const Values& values) {
    const std::vector<std::string> included = values.list("btl_openib_if_include");
    if (!included.empty() && !is_listed(port, included)) return "not in btl_openib_if_include";
    if (is_listed(port, values.list("btl_openib_if_exclude"))) return "in btl_openib_if_exclude";
    if (port.context->device->transport_type != IBV_TRANSPORT_IB || port.limits.max_srq == 0)
        return "not InfiniBand or RoCE with shared receive queues";
    return port.refresh();
}

}  // namespace

const char* Port::refresh() {
    gids.clear();
    if (ibv_query_port(context.get(), number, &state) != 0) return "its state cannot be read";
    if (state.state != IBV_PORT_ACTIVE) {
        return state.state == IBV_PORT_INIT ? "not active: is a subnet manager running?" : "down";
    }
    std::vector<ibv_gid_entry> table(std::size_t(state.gid_tbl_len) * limits.phys_port_cnt);
    const ssize_t count = ibv_query_gid_table(context.get(), table.data(), table.size(), 0);
    if (count < 0) return "its GID table cannot be read";
    table.resize(std::size_t(count));
    for (const ibv_gid_entry& entry : table) {
        if (entry.port_num != number || (only_gid >= 0 && entry.gid_index != only_gid)) continue;
        gids.push_back(
            {std::to_array(entry.gid.raw), ibv_gid_type(entry.gid_type), entry.gid_index});
    }
    rank_gids(gids);
    if (!gids.empty()) return nullptr;
    return only_gid >= 0 ? "no GID at btl_openib_gid_index"
                         : "no GID: give its interface an address";
}

void add_fault(std::string& faults, const Port& port, std::string_view what) {
    add_fault_of(faults, name_of(port), what);
}

std::vector<Port> find_ports(const Values& values, const Machine& machine, std::string& faults) {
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

    const std::int64_t only_gid = values.integer("btl_openib_gid_index");
    std::vector<Port> ports;
    for (ibv_device* device : std::span(devices.get(), std::size_t(count))) {
        for (unsigned number = 1, last = 1; number <= last; ++number) {
            errno = 0;
            Port port{DeviceContext(ibv_open_device(device)), std::uint8_t(number), only_gid};
            if (const std::error_code error =
                    port.context ? verb_error(ibv_query_device(port.context.get(), &port.limits))
                                 : verb_error()) {
                add_fault_of(faults, device->name, error.message());
                break;
            }
            last = port.limits.phys_port_cnt;
            if (const char* fault = why_unusable(port, values)) {
                add_fault(faults, port, fault);
            } else {
                ports.push_back(std::move(port));
            }
        }
    }
    const auto rank = [&](const Port& port) {
        return std::pair(machine.is_near(port.context->device->ibdev_path), speed_of(port.state));
    };
    std::stable_sort(ports.begin(), ports.end(),
                     [&](const Port& a, const Port& b) { return rank(a) > rank(b); });
    return ports;
}

}  // namespace ferry::openib
