#include "info.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace ferry::libfabric {
namespace {

// FI_MR_BASIC and FI_MR_SCALABLE, which callers still pass, and which 2.x's headers warn about.
constexpr int mr_basic = 1;
constexpr int mr_scalable = 2;

constexpr std::uint64_t message_caps = FI_MSG | FI_TAGGED;
constexpr std::uint64_t one_sided_caps = FI_RMA | FI_ATOMIC;
constexpr std::uint64_t message_directions = FI_SEND | FI_RECV;
constexpr std::uint64_t one_sided_directions =
    FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
constexpr std::uint64_t domain_caps = FI_LOCAL_COMM | FI_REMOTE_COMM;
constexpr std::uint64_t rx_only_caps =
    FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE;
constexpr std::uint64_t tx_only_caps = FI_SEND | FI_READ | FI_WRITE;
constexpr std::uint64_t all_caps =
    message_caps | one_sided_caps | domain_caps | rx_only_caps | tx_only_caps;
// Atomics must be asked for. MPICH takes them if they are merely offered, and mixes them with its
// own plain updates, which are not atomic with those that ferry's thread makes.
constexpr std::uint64_t offered_caps = message_caps | FI_RMA | FI_DIRECTED_RECV;

constexpr std::uint64_t orders = FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW |
                                 FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW;
constexpr std::size_t largest_atomic = 8;
// Only memory and descriptors limit the receives and the objects, but a number has to be given.
constexpr std::size_t rx_size = 65536;
constexpr std::size_t objects_in_domain = 128;

bool is_within(std::uint64_t wanted, std::uint64_t supported) noexcept {
    return (wanted & ~supported) == 0;
}

bool is_ours(const char* name) noexcept {
    return name == nullptr || std::strcmp(name, provider_name) == 0;
}

// An endpoint's address holds a new secret, so none can be asked for. Zeros stand for any.
bool is_any_address(const void* address, std::size_t size) noexcept {
    return address == nullptr ||
           std::ranges::equal(Bytes(static_cast<const std::byte*>(address), size),
                              bytes_of(ferry_address{}));
}

bool satisfies(const fi_tx_attr& wanted) noexcept {
    return is_within(wanted.caps, all_caps) && is_within(wanted.op_flags, default_tx_flags) &&
           is_within(wanted.msg_order, orders) && wanted.comp_order == 0 &&
           wanted.inject_size <= inject_size && wanted.size <= tx_size &&
           wanted.iov_limit <= iov_limit && wanted.rma_iov_limit <= 1;
}

bool satisfies(const fi_rx_attr& wanted) noexcept {
    return is_within(wanted.caps, all_caps) && is_within(wanted.op_flags, default_rx_flags) &&
           is_within(wanted.msg_order, orders) && wanted.comp_order == 0 &&
           wanted.size <= rx_size && wanted.iov_limit <= iov_limit;
}

bool satisfies(const fi_ep_attr& wanted) noexcept {
    return (wanted.type == FI_EP_UNSPEC || wanted.type == FI_EP_RDM) &&
           wanted.protocol == FI_PROTO_UNSPEC && wanted.tx_ctx_cnt <= 1 && wanted.rx_ctx_cnt <= 1 &&
           wanted.auth_key_size == 0 &&
           std::max({wanted.max_order_raw_size, wanted.max_order_war_size,
                     wanted.max_order_waw_size}) <= largest_atomic;
}

bool satisfies(const fi_domain_attr& wanted) noexcept {
    return is_ours(wanted.name) && wanted.mr_mode != mr_basic &&
           wanted.cq_data_size <= cq_data_size && wanted.mr_iov_limit <= 1 &&
           wanted.max_ep_tx_ctx <= 1 && wanted.max_ep_rx_ctx <= 1 && wanted.max_ep_stx_ctx == 0 &&
           wanted.max_ep_srx_ctx == 0 && wanted.auth_key_size == 0 &&
           is_within(wanted.caps, domain_caps);
}

std::uint64_t caps_for(std::uint64_t wanted) noexcept {
    std::uint64_t caps = wanted | domain_caps;
    if ((caps & (message_caps | one_sided_caps)) == 0) caps |= offered_caps;
    if ((caps & message_caps) != 0 && (caps & message_directions) == 0) caps |= message_directions;
    if ((caps & one_sided_caps) != 0 && (caps & one_sided_directions) == 0)
        caps |= one_sided_directions;
    return (caps & FI_MSG) != 0 && (caps & FI_RECV) != 0 ? caps | FI_MULTI_RECV : caps;
}

template <typename Value>
Value value_or(Value wanted, Value otherwise) noexcept {
    return wanted != Value{} ? wanted : otherwise;
}

template <typename Attributes>
Attributes given(const Attributes* hints) noexcept {
    return hints != nullptr ? *hints : Attributes{};
}

// These set each member by name, since a newer libfabric's structs are longer.
void describe(fi_tx_attr& tx, std::uint64_t caps, const fi_tx_attr* hints) noexcept {
    const std::uint64_t flags = hints != nullptr ? hints->op_flags : 0;
    tx.caps = caps & ~(rx_only_caps | domain_caps);
    tx.op_flags = flags;
    tx.msg_order = orders;
    tx.inject_size = inject_size;
    tx.size = tx_size;
    tx.iov_limit = iov_limit;
    tx.rma_iov_limit = 1;
}

void describe(fi_rx_attr& rx, std::uint64_t caps, const fi_rx_attr* hints) noexcept {
    rx.caps = caps & ~(tx_only_caps | domain_caps);
    rx.op_flags = hints != nullptr ? hints->op_flags : 0;
    rx.msg_order = orders;
    rx.size = rx_size;
    rx.iov_limit = iov_limit;
}

void describe(fi_ep_attr& endpoint, const fi_ep_attr& hints) noexcept {
    constexpr std::uint64_t any_mask_of_64_bits = 0xaaaaaaaaaaaaaaaa;
    endpoint.type = FI_EP_RDM;
    endpoint.max_msg_size = PTRDIFF_MAX;
    endpoint.max_order_raw_size = endpoint.max_order_war_size = endpoint.max_order_waw_size =
        largest_atomic;
    endpoint.mem_tag_format = value_or(hints.mem_tag_format, any_mask_of_64_bits);
    endpoint.tx_ctx_cnt = endpoint.rx_ctx_cnt = 1;
}

void describe(fi_domain_attr& domain, const fi_domain_attr& hints) noexcept {
    domain.name = strdup(provider_name);
    domain.threading = value_or(hints.threading, FI_THREAD_SAFE);
    domain.control_progress = value_or(hints.control_progress, FI_PROGRESS_AUTO);
    domain.data_progress = value_or(hints.data_progress, FI_PROGRESS_MANUAL);
    domain.resource_mgmt = FI_RM_ENABLED;
    domain.av_type = value_or(hints.av_type, FI_AV_TABLE);
    domain.mr_mode = hints.mr_mode == mr_scalable ? mr_scalable : 0;
    domain.mr_key_size = sizeof(std::uint64_t);
    domain.cq_data_size = cq_data_size;
    domain.cq_cnt = domain.cntr_cnt = domain.ep_cnt = domain.tx_ctx_cnt = domain.rx_ctx_cnt =
        objects_in_domain;
    domain.max_ep_tx_ctx = domain.max_ep_rx_ctx = domain.mr_iov_limit = 1;
    domain.mr_cnt = INT32_MAX;
    domain.caps = domain_caps;
}

}  // namespace

bool satisfies(const fi_info& wanted) noexcept {
    return is_within(wanted.caps, all_caps) && wanted.addr_format == FI_FORMAT_UNSPEC &&
           is_any_address(wanted.src_addr, wanted.src_addrlen) &&
           satisfies(given(wanted.tx_attr)) && satisfies(given(wanted.rx_attr)) &&
           satisfies(given(wanted.ep_attr)) && satisfies(given(wanted.domain_attr)) &&
           is_ours(given(wanted.fabric_attr).name);
}

int get_info(std::uint32_t version, const char* node, const char* service, std::uint64_t /*flags*/,
             const fi_info* hints, fi_info** info) noexcept {
    const fi_info wanted = given(hints);
    if (node != nullptr || service != nullptr || !satisfies(wanted)) return -FI_ENODATA;
    Owner<fi_info, fi_freeinfo> offer(fi_allocinfo());
    if (!offer) return -FI_ENOMEM;
    offer->caps = caps_for(wanted.caps);
    describe(*offer->tx_attr, offer->caps, wanted.tx_attr);
    describe(*offer->rx_attr, offer->caps, wanted.rx_attr);
    describe(*offer->ep_attr, given(wanted.ep_attr));
    describe(*offer->domain_attr, given(wanted.domain_attr));
    // Before 1.5, this said that keys are the caller's and addresses are offsets.
    if (version < FI_VERSION(1, 5)) offer->domain_attr->mr_mode = mr_scalable;
    offer->fabric_attr->name = strdup(provider_name);
    offer->src_addr = std::calloc(1, offer->src_addrlen = sizeof(ferry_address));
    if (offer->src_addr == nullptr || offer->fabric_attr->name == nullptr ||
        offer->domain_attr->name == nullptr)
        return -FI_ENOMEM;
    *info = offer.release();
    return 0;
}

}  // namespace ferry::libfabric
