// Regions, puts, gets and atomics, for ob1's rendezvous and for osc/rdma.
#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstring>
#include <optional>

#include "device.hpp"
#include "module.hpp"
#include "ob1.hpp"
#include "regions_lock.hpp"
#include "staging.hpp"

/// The registration handle that Open MPI sends to peers. Memory is addressed by the owner's
/// pointers.
struct mca_btl_base_registration_handle_t {
    ferry_key key;
    std::uint64_t base;
};

namespace ferry::openmpi {

struct Registration : mca_btl_base_registration_handle_t {
    ferry_region* region;  ///< Null for device memory, a receive, and a message to oneself.
    bool is_receive;
    Transfer* get;  ///< Under ULFM, the one that is filling a receive buffer.
};

namespace {

using Base = mca_btl_base_module_t;
using Peer = mca_btl_base_endpoint_t;
using Handle = mca_btl_base_registration_handle_t;
using Callback = mca_btl_base_rdma_completion_fn_t;

Handle* register_memory(Base* base, Peer* endpoint, void* address, std::size_t size,
                        std::uint32_t flags) noexcept {
    const bool reads =
        (flags & (MCA_BTL_REG_FLAG_REMOTE_READ | MCA_BTL_REG_FLAG_REMOTE_ATOMIC)) != 0;
    const bool writes =
        (flags & (MCA_BTL_REG_FLAG_REMOTE_WRITE | MCA_BTL_REG_FLAG_REMOTE_ATOMIC)) != 0;
    const unsigned access = (reads ? FERRY_READ : 0) | (writes ? FERRY_WRITE : 0);
    std::unique_ptr<Registration> made(new (std::nothrow) Registration{});
    if (!made) return nullptr;
    made->base = reinterpret_cast<std::uintptr_t>(address);
    made->is_receive = ob1::is_receive_buffer(flags);
    // Device memory gets no region, since peers cannot reach it. This rank's own gets need none.
    if (is_on_device(address)) {
        if (!reads) return made.release();
        std::fputs(
            "ferry: A window cannot be made of GPU memory, which ferry can only copy through the "
            "host.\n  Keep the window in host memory, or use --mca osc ucx.\n",
            stderr);
        return nullptr;
    }
    // A message to oneself is copied straight from its address.
    if (endpoint != nullptr && endpoint == Module::of(base).own_endpoint) return made.release();
    // ob1 fetches the bytes itself, and no peer is to use the buffer's key.
    if (made->is_receive) return made.release();
    const bool is_for_one_get =
        access == FERRY_READ && endpoint != nullptr && endpoint != MCA_BTL_ENDPOINT_ANY;
    if ((is_for_one_get ? ferry_register_for(Module::peer(endpoint), address, size, &made->region)
                        : ferry_register(Module::of(base).context.handle(), address, size, access,
                                         &made->region)) < 0)
        return nullptr;
    ferry_region_key(made->region, &made->key);
    return made.release();
}

// ULFM cancels a receive from a process that it has declared failed, and the only sign of it is
// that the buffer is deregistered during the get. If the peer lives on, the get must not land.
void cancel_get(Module& module, Registration& buffer) noexcept {
    std::unique_lock lock(module.mutex);
    if (buffer.get == nullptr) return;
    buffer.get->receive = nullptr;
    ferry_endpoint* peer = Module::peer(buffer.get->endpoint);
    lock.unlock();
    ferry_abandon(peer);
    module.context.poll();  // Completes the get, before the program has its buffer back.
}

int deregister_memory(Base* base, Handle* handle) noexcept {
    const std::unique_ptr<Registration> registration(static_cast<Registration*>(handle));
    if (Module::of(base).recovery == Recovery::ulfm) cancel_get(Module::of(base), *registration);
    if (registration->region != nullptr) ferry_release(registration->region);
    return OPAL_SUCCESS;
}

bool can_be_cancelled(const Transfer& transfer) noexcept {
    return transfer.is_receive && transfer.module->recovery == Recovery::ulfm;
}

void call_back(const Transfer& transfer, int result) noexcept {
    if (transfer.callback == nullptr) return;
    transfer.callback(transfer.module, transfer.endpoint, transfer.local_address,
                      transfer.local_handle, transfer.context, transfer.data, result);
}

void retire(Transfer& transfer) noexcept {
    transfer.module->transfers.give_back(&transfer);
}

// Whether the transfer is awaited. From here on, it is too late to cancel it.
bool claim(Transfer& transfer) noexcept {
    if (!can_be_cancelled(transfer)) return transfer.is_awaited();
    const std::lock_guard lock(transfer.module->mutex);
    if (transfer.receive == nullptr) return false;
    transfer.receive->get = nullptr;
    return !transfer.module->is_finalizing;
}

// ob1 is never called back for a failed get: ULFM ends the receive, and the callback would go on to
// use a request that may be another receive's by then.
void conclude(Transfer& transfer, Status status) noexcept {
    Module& module = *transfer.module;
    ferry_endpoint* peer = Module::peer(transfer.endpoint);
    if (!claim(transfer)) return retire(transfer);
    if (status >= 0) {
        call_back(transfer, OPAL_SUCCESS);
    } else if (transfer.is_receive) {
        module.report_failure(peer, status);
    } else if (transfer.fetches) {
        module.report_fetch_failure(peer, status);
    } else {
        module.report_failure(peer, status);
        if (module.recovers_from(status)) call_back(transfer, OPAL_ERR_UNREACH);
    }
    retire(transfer);
}

void complete(ferry_request* request, Status status) noexcept {
    Transfer& transfer = *static_cast<Transfer*>(request->user);
    conclude(transfer, status);
}

/// The arguments that every operation has.
struct Arguments {
    [[nodiscard]] bool is_receive() const noexcept {
        return local_handle != nullptr && static_cast<Registration*>(local_handle)->is_receive;
    }

    [[nodiscard]] bool is_within_rank(const Key& key) const noexcept {
        return endpoint == Module::of(base).own_endpoint &&
               std::ranges::count(key.opaque, 0) == std::ssize(key.opaque);
    }

    [[nodiscard]] Status copy_within_rank(bool fetches, std::size_t size) const noexcept {
        void* to = local_address;
        void* from = reinterpret_cast<void*>(remote_address);  // NOLINT(*-no-int-to-ptr)
        if (!fetches) std::swap(to, from);
        if (is_on_device(to) || is_on_device(from))
            return copy_with_device(to, from, size) ? FERRY_DONE : FERRY_BAD_BUFFER;
        std::memmove(to, from, size);
        return FERRY_DONE;
    }

    // `operation(transfer, key, offset)` calls ferry.
    template <typename Operation>
    [[nodiscard]] int start(bool fetches, Operation operation) const noexcept {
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
        transfer->fetches = fetches;
        transfer->is_receive = is_receive();
        transfer->request.completion = complete;
        transfer->request.user = transfer;
        if (can_be_cancelled(*transfer)) {
            const std::lock_guard lock(module.mutex);
            transfer->receive = static_cast<Registration*>(local_handle);
            transfer->receive->get = transfer;
        }

        Handle remote;  // It came in a header, at any alignment.
        std::memcpy(&remote, static_cast<const void*>(remote_handle), sizeof remote);
        const Status status = operation(*transfer, remote.key, remote_address - remote.base);
        if (status == FERRY_POSTED) return OPAL_SUCCESS;
        // osc/rdma returns an error to the program. ob1 would retry, even once ULFM has cancelled.
        if (status < 0 && !transfer->is_receive) {
            retire(*transfer);
            module.report_failure(Module::peer(endpoint), status);
            return OPAL_ERR_UNREACH;
        }
        conclude(*transfer, status);
        return OPAL_SUCCESS;
    }

    [[nodiscard]] int update(ferry_atomic_op op, std::uint64_t operand, std::uint64_t compare,
                             int flags) const noexcept {
        if ((flags & MCA_BTL_ATOMIC_FLAG_FLOAT) != 0) return OPAL_ERR_NOT_SUPPORTED;
        const Update change{op, (flags & MCA_BTL_ATOMIC_FLAG_32BIT) != 0 ? 4U : 8U, operand,
                            compare};
        return start(local_address != nullptr,
                     [&](Transfer& transfer, const Key& key, std::uint64_t offset) {
                         return ferry_atomic(Module::peer(endpoint), &change, local_address, &key,
                                             offset, &transfer.request);
                     });
    }

    template <auto Move>
    [[nodiscard]] int copy(bool fetches, std::size_t size) const noexcept {
        return start(fetches, [&](Transfer& transfer, const Key& key, std::uint64_t offset) {
            if (is_within_rank(key)) return copy_within_rank(fetches, size);
            if (is_on_device(local_address)) return start_staged(transfer, size, key, offset);
            return Move(Module::peer(endpoint), local_address, size, &key, offset,
                        &transfer.request);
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

int put(Base* base, Peer* endpoint, void* local, std::uint64_t remote, Handle* local_handle,
        Handle* remote_handle, std::size_t size, int /*flags*/, int /*order*/, Callback callback,
        void* context, void* data) noexcept {
    return Arguments{base,          endpoint, local,   remote, local_handle,
                     remote_handle, callback, context, data}
        .copy<ferry_put>(false, size);
}

int get(Base* base, Peer* endpoint, void* local, std::uint64_t remote, Handle* local_handle,
        Handle* remote_handle, std::size_t size, int /*flags*/, int /*order*/, Callback callback,
        void* context, void* data) noexcept {
    const Arguments call{base,          endpoint, local,   remote, local_handle,
                         remote_handle, callback, context, data};
    if (call.is_receive()) {
        // ob1 asks for the whole of a message that is too long, and only then reports truncation.
        size = std::min(size, ferry_ob1_receive_capacity(remote_handle, remote, local));
    } else if (RegionsLock::is_needed) {
        RegionsLock::of_this_thread().note_get(endpoint, remote, size, context);
    }
    return call.copy<ferry_get>(true, size);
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
    if (RegionsLock::is_needed && op == MCA_BTL_ATOMIC_ADD &&
        RegionsLock::of_this_thread().absorbs_addition(endpoint, remote, operand)) {
        if (local != nullptr) std::memset(local, 0, sizeof operand);
        callback(base, endpoint, local, local_handle, context, data, OPAL_SUCCESS);
        return OPAL_SUCCESS;
    }
    return Arguments{base,          endpoint, local,   remote, local_handle,
                     remote_handle, callback, context, data}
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
    if (RegionsLock::is_needed)
        RegionsLock::of_this_thread().note_compare_and_swap(endpoint, remote, compare, value);
    return Arguments{base,          endpoint, local,   remote, local_handle,
                     remote_handle, callback, context, data}
        .update(FERRY_COMPARE_SWAP, value, compare, flags);
}

}  // namespace

bool Transfer::is_awaited() const noexcept {
    if (module->is_finalizing) return false;
    if (!can_be_cancelled(*this)) return true;
    const std::lock_guard lock(module->mutex);
    return receive != nullptr;
}

void set_rdma_functions(Module& module) {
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
    // No pipelining, so that ob1 fetches a message of any length by one get.
    module.btl_min_rdma_pipeline_size = SIZE_MAX;
    module.btl_rdma_pipeline_send_length = module.btl_eager_limit;
    module.btl_rdma_pipeline_frag_size = INT_MAX;
    module.btl_register_mem = register_memory;
    module.btl_deregister_mem = deregister_memory;
    module.btl_put = put;
    module.btl_get = get;
    module.btl_atomic_op = update;
    module.btl_atomic_fop = fetch_and_update;
    module.btl_atomic_cswap = compare_and_swap;
}

}  // namespace ferry::openmpi
