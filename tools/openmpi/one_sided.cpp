// Regions, puts, gets and atomics, for ob1's rendezvous and for osc/rdma.
#include <climits>
#include <cstring>
#include <optional>

#include "module.hpp"

/// What Open MPI sends to peers. It addresses memory by the owner's pointers.
struct mca_btl_base_registration_handle_t {
    ferry_key key;
    std::uint64_t base;
};

namespace ferry::openmpi {
namespace {

using Base = mca_btl_base_module_t;
using Peer = mca_btl_base_endpoint_t;
using Handle = mca_btl_base_registration_handle_t;
using Callback = mca_btl_base_rdma_completion_fn_t;

struct Registration : Handle {
    ferry_region* region;
};

Handle* register_memory(Base* base, Peer* /*endpoint*/, void* address, std::size_t size,
                        std::uint32_t flags) noexcept {
    const bool reads =
        (flags & (MCA_BTL_REG_FLAG_REMOTE_READ | MCA_BTL_REG_FLAG_REMOTE_ATOMIC)) != 0;
    const bool writes =
        (flags & (MCA_BTL_REG_FLAG_REMOTE_WRITE | MCA_BTL_REG_FLAG_REMOTE_ATOMIC)) != 0;
    const unsigned access = (reads ? FERRY_READ : 0) | (writes ? FERRY_WRITE : 0);
    std::unique_ptr<Registration> made(new (std::nothrow) Registration);
    if (!made ||
        ferry_register(Module::of(base).context.handle(), address, size, access, &made->region) < 0)
        return nullptr;
    ferry_region_key(made->region, &made->key);
    made->base = reinterpret_cast<std::uintptr_t>(address);
    return made.release();
}

int deregister_memory(Base* /*base*/, Handle* handle) noexcept {
    const std::unique_ptr<Registration> registration(static_cast<Registration*>(handle));
    ferry_release(registration->region);
    return OPAL_SUCCESS;
}

void complete(ferry_request* request, Status status) noexcept {
    auto* pooled = static_cast<Transfer*>(request->user);
    Module& module = *pooled->module;
    if (status < 0) {
        module.fail(Module::peer(pooled->endpoint), status);
    } else if (pooled->callback != nullptr && !module.finalizing.load(std::memory_order_relaxed)) {
        pooled->callback(&module, pooled->endpoint, pooled->local_address, pooled->local_handle,
                         pooled->context, pooled->data, OPAL_SUCCESS);
    }
    module.transfers.give_back(pooled);
}

/// The arguments that every operation has.
struct Call {
    // `operation(peer, key, offset, request)` calls ferry.
    template <typename Operation>
    [[nodiscard]] int start(Operation operation) const noexcept {
        Module& module = Module::of(base);
        Transfer* transfer = module.transfers.take();
        if (transfer == nullptr) return OPAL_ERR_OUT_OF_RESOURCE;
        transfer->module = &module;
        transfer->endpoint = endpoint;
        transfer->local_address = local_address;
        transfer->local_handle = local_handle;
        transfer->callback = callback;
        transfer->context = context;
        transfer->data = data;
        transfer->request.completion = complete;
        transfer->request.user = transfer;

        Handle remote;  // It came in a header, at any alignment.
        std::memcpy(&remote, static_cast<const void*>(remote_handle), sizeof remote);
        const Status status = operation(Module::peer(endpoint), &remote.key,
                                        remote_address - remote.base, &transfer->request);
        if (status != FERRY_POSTED) complete(&transfer->request, status);
        return status < 0 ? OPAL_ERR_UNREACH : OPAL_SUCCESS;
    }

    [[nodiscard]] int update(ferry_atomic_op op, std::uint64_t operand, std::uint64_t compare,
                             int flags) const noexcept {
        if ((flags & MCA_BTL_ATOMIC_FLAG_FLOAT) != 0) return OPAL_ERR_NOT_SUPPORTED;
        const Update change{op, (flags & MCA_BTL_ATOMIC_FLAG_32BIT) != 0 ? 4U : 8U, operand,
                            compare};
        return start([&](ferry_endpoint* peer, auto... target) {
            return ferry_atomic(peer, &change, local_address, target...);
        });
    }

    Base* base;
    Peer* endpoint;
    void* local_address;
    std::uint64_t remote_address;
    Handle* local_handle;
    Handle* remote_handle;
    Callback callback;
    void* context;
    void* data;
};

template <auto Move>
int copy(Base* base, Peer* endpoint, void* local, std::uint64_t remote, Handle* local_handle,
         Handle* remote_handle, std::size_t size, int /*flags*/, int /*order*/, Callback callback,
         void* context, void* data) noexcept {
    return Call{base, endpoint, local, remote, local_handle, remote_handle, callback, context, data}
        .start([&](ferry_endpoint* peer, auto... target) {
            return Move(peer, local, size, target...);
        });
}

std::optional<ferry_atomic_op> translate(mca_btl_base_atomic_op_t op) noexcept {
    switch (op) {
        case MCA_BTL_ATOMIC_ADD: return FERRY_ADD;
        case MCA_BTL_ATOMIC_AND: return FERRY_AND;
        case MCA_BTL_ATOMIC_OR: return FERRY_OR;
        case MCA_BTL_ATOMIC_XOR: return FERRY_XOR;
        case MCA_BTL_ATOMIC_LAND: return FERRY_LOGICAL_AND;
        case MCA_BTL_ATOMIC_LOR: return FERRY_LOGICAL_OR;
        case MCA_BTL_ATOMIC_LXOR: return FERRY_LOGICAL_XOR;
        case MCA_BTL_ATOMIC_SWAP: return FERRY_SWAP;
        case MCA_BTL_ATOMIC_MIN: return FERRY_MIN;
        case MCA_BTL_ATOMIC_MAX: return FERRY_MAX;
        default: return std::nullopt;
    }
}

int fetch_and_update(Base* base, Peer* endpoint, void* local, std::uint64_t remote,
                     Handle* local_handle, Handle* remote_handle, mca_btl_base_atomic_op_t op,
                     std::uint64_t operand, int flags, int /*order*/, Callback callback,
                     void* context, void* data) noexcept {
    const auto translated = translate(op);
    if (!translated) return OPAL_ERR_NOT_SUPPORTED;
    return Call{base, endpoint, local, remote, local_handle, remote_handle, callback, context, data}
        .update(*translated, operand, 0, flags);
}

int update(Base* base, Peer* endpoint, std::uint64_t remote, Handle* remote_handle,
           mca_btl_base_atomic_op_t op, std::uint64_t operand, int flags, int order,
           Callback callback, void* context, void* data) noexcept {
    return fetch_and_update(base, endpoint, nullptr, remote, nullptr, remote_handle, op, operand,
                            flags, order, callback, context, data);
}

template <typename Word>
void swap_here(std::uint64_t address, std::uint64_t compare, std::uint64_t value,
               void* before) noexcept {
    auto found = Word(compare);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    std::atomic_ref(*reinterpret_cast<Word*>(address)).compare_exchange_strong(found, Word(value));
    std::memcpy(before, &found, sizeof found);
}

int compare_and_swap(Base* base, Peer* endpoint, void* local, std::uint64_t remote,
                     Handle* local_handle, Handle* remote_handle, std::uint64_t compare,
                     std::uint64_t value, int flags, int /*order*/, Callback callback,
                     void* context, void* data) noexcept {
    // For memory that this process has mapped, osc/rdma 4.1 calls with no handle and no endpoint.
    if (remote_handle == nullptr) {
        const bool narrow = (flags & MCA_BTL_ATOMIC_FLAG_32BIT) != 0;
        (narrow ? swap_here<std::uint32_t> : swap_here<std::uint64_t>)(remote, compare, value,
                                                                       local);
        callback(base, endpoint, local, local_handle, context, data, OPAL_SUCCESS);
        return OPAL_SUCCESS;
    }
    return Call{base, endpoint, local, remote, local_handle, remote_handle, callback, context, data}
        .update(FERRY_COMPARE_SWAP, value, compare, flags);
}

}  // namespace

void offer_one_sided(Module& module) {
    module.btl_flags |= MCA_BTL_FLAGS_RDMA | MCA_BTL_FLAGS_ATOMIC_OPS | MCA_BTL_FLAGS_ATOMIC_FOPS |
                        remote_completion_flag;
    // GLOB: ferry's atomics are the CPU's, so osc/rdma may use its own on the same memory.
    module.btl_atomic_flags =
        MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_AND | MCA_BTL_ATOMIC_SUPPORTS_OR |
        MCA_BTL_ATOMIC_SUPPORTS_XOR | MCA_BTL_ATOMIC_SUPPORTS_LAND | MCA_BTL_ATOMIC_SUPPORTS_LOR |
        MCA_BTL_ATOMIC_SUPPORTS_LXOR | MCA_BTL_ATOMIC_SUPPORTS_SWAP | MCA_BTL_ATOMIC_SUPPORTS_MIN |
        MCA_BTL_ATOMIC_SUPPORTS_MAX | MCA_BTL_ATOMIC_SUPPORTS_32BIT |
        MCA_BTL_ATOMIC_SUPPORTS_CSWAP | MCA_BTL_ATOMIC_SUPPORTS_GLOB;
    module.btl_registration_handle_size = sizeof(Handle);
    module.btl_get_limit = module.btl_put_limit = SIZE_MAX;
    module.btl_get_local_registration_threshold = module.btl_put_local_registration_threshold =
        SIZE_MAX;
    // Registering pins nothing, so a message of any length is fetched by one get.
    module.btl_min_rdma_pipeline_size = SIZE_MAX;
    module.btl_rdma_pipeline_send_length = module.btl_eager_limit;
    module.btl_rdma_pipeline_frag_size = INT_MAX;
    module.btl_register_mem = register_memory;
    module.btl_deregister_mem = deregister_memory;
    module.btl_put = copy<ferry_put>;
    module.btl_get = copy<ferry_get>;
    module.btl_atomic_op = update;
    module.btl_atomic_fop = fetch_and_update;
    module.btl_atomic_cswap = compare_and_swap;
}

}  // namespace ferry::openmpi
