// The verbs that describe devices and ports, as the shim's profile has them answer.
#include <endian.h>

#include <algorithm>

#include "tests/rdma/interposing.hpp"

using ferry::test::current_shim;
using ferry::test::fails;
using ferry::test::real;
using ferry::test::Shim;

namespace {

std::atomic<decltype(verbs_context::query_port)> providers_query_port = nullptr;

// rxeN has the LID N.
std::uint16_t lid_of(const ibv_context* context) {
    return std::uint16_t(context->device->name[3] - '0');
}

int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* state, std::size_t size) {
    const int error = providers_query_port.load()(context, port, state, size);
    const Shim* shim = current_shim;
    if (shim == nullptr || shim->profile.vendor == 0) return error;
    state->pkey_tbl_len = std::uint16_t(shim->profile.pkeys.size());
    if (shim->profile.is_infiniband) {
        state->link_layer = IBV_LINK_LAYER_INFINIBAND;
        state->flags = 0;
        state->lid = lid_of(context);
    }
    return error;
}

bool is_ipv4(const ibv_gid_entry& entry) {
    return entry.gid.raw[0] == 0 && entry.gid.raw[11] == 0xff;
}

}  // namespace

void ferry::test::interpose_on_ports(ibv_context* context) {
    providers_query_port = std::exchange(verbs_get_ctx(context)->query_port, query_port);
}

ibv_device** ibv_get_device_list(int* num_devices) {
    ibv_device** list =
        fails(__func__) ? nullptr : real(ibv_get_device_list, __func__)(num_devices);
    const Shim* shim = current_shim;
    if (list == nullptr || shim == nullptr) return list;
    const std::span devices(list, std::size_t(*num_devices));
    for (ibv_device* device : devices)
        device->transport_type =
            shim->profile.has_ib_transport ? IBV_TRANSPORT_IB : IBV_TRANSPORT_UNSPECIFIED;
    if (shim->only_device.empty()) return list;
    // The others stay in the list, past its stated end, so that freeing it finds them.
    std::partition(devices.begin(), devices.end(),
                   [&](ibv_device* each) { return each->name == shim->only_device; });
    *num_devices = 1;
    return list;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
    if (fails(__func__)) return -EIO;
    const int error = real(ibv_query_device, __func__)(context, device_attr);
    const Shim* shim = current_shim;
    if (shim == nullptr) return error;
    if (shim->profile.vendor != 0) device_attr->vendor_id = shim->profile.vendor;
    if (!shim->profile.has_srq) device_attr->max_srq = 0;
    if (shim->stated_max_qp != 0) device_attr->max_qp = shim->stated_max_qp;
    return error;
}

int ibv_query_pkey(ibv_context* context, uint8_t port_num, int index, __be16* pkey) {
    const Shim* shim = current_shim;
    if (shim == nullptr || shim->profile.vendor == 0)
        return real(ibv_query_pkey, __func__)(context, port_num, index, pkey);
    *pkey = htobe16(shim->profile.pkeys.at(std::size_t(index)));
    return 0;
}

// NOLINTNEXTLINE(*-reserved-identifier,*-identifier-naming): it is what ibv_query_gid_table calls.
ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, size_t max_entries,
                             uint32_t flags, size_t entry_size) {
    ssize_t count =
        real(_ibv_query_gid_table, __func__)(context, entries, max_entries, flags, entry_size);
    Shim* shim = current_shim;
    if (shim == nullptr || count <= 0) return count;
    const std::span table(entries, std::size_t(count));
    const ibv_gid_entry own = *std::find_if(table.rbegin(), table.rend(), is_ipv4);
    if (shim->profile.is_infiniband) {
        const std::lock_guard lock(shim->mutex);
        shim->gid_of_lid[lid_of(context)] = own;
        entries[0] = {.gid = {{0xfe, 0x80}}, .port_num = own.port_num, .gid_type = IBV_GID_TYPE_IB};
        entries[0].gid.raw[15] = std::uint8_t(lid_of(context));
        return 1;
    }
    for (std::uint8_t i = 0; i < shim->foreign_gids; ++i, ++count) {
        std::copy_backward(entries, entries + count, entries + count + 1);
        entries[0] = own;
        entries[0].gid.raw[15] = std::uint8_t(200 + i);
        entries[0].gid_index = 100U + i;
        entries[0].ndev_ifindex = 9999;
    }
    return count;
}
