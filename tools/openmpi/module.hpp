// The BTL module: one for all peers, over one ferry context. An Open MPI endpoint is a
// ferry_endpoint. Any thread that Open MPI allows may call.
#pragma once

#include <atomic>
#include <ferry/ferry.hpp>
#include <map>

#include "opal.hpp"
#include "pool.hpp"

namespace ferry::openmpi {

struct Module;

/// A send: bytes of its own, and perhaps a payload that stays in the user's buffer.
struct Fragment : mca_btl_base_descriptor_t {
    Module* module;
    mca_btl_base_endpoint_t* endpoint;
    std::array<mca_btl_base_segment_t, 2> segments;
    ferry_request request;
    bool is_large;
};

template <std::size_t Size>
struct SizedFragment : Fragment {
    static constexpr std::size_t capacity = Size;

    SizedFragment* next_free;
    alignas(8) std::array<std::byte, Size> bytes;
};
/// Every header fits a small one, and so does what Open MPI would have sent inline.
using SmallFragment = SizedFragment<512>;
using LargeFragment = SizedFragment<max_message>;

/// A put, get or atomic, and whom to tell of its end.
struct Transfer {
    Transfer* next_free;
    Module* module;
    mca_btl_base_endpoint_t* endpoint;
    void* local_address;
    mca_btl_base_registration_handle_t* local_handle;
    mca_btl_base_rdma_completion_fn_t callback;
    void* context;
    void* data;
    ferry_request request;
};

struct Module : mca_btl_base_module_t {
    Module(mca_btl_base_component_t& component, Context opened, bool threaded);

    static Module& of(mca_btl_base_module_t* base) noexcept { return *static_cast<Module*>(base); }
    static ferry_endpoint* peer(mca_btl_base_endpoint_t* endpoint) noexcept {
        return reinterpret_cast<ferry_endpoint*>(endpoint);
    }

    /// Open MPI cannot recover from a transfer that fails once it has begun, and its one-sided
    /// layer would not even notice one. So that is reported as fatal, once ferry has had its say.
    void fail(ferry_endpoint* peer, Status status) noexcept;

    Pool<SmallFragment> small_fragments;
    Pool<LargeFragment> large_fragments;
    Pool<Transfer> transfers;
    mca_btl_base_module_error_cb_fn_t on_error = nullptr;
    /// Whether the job is meant to outlive a rank. If not, any loss ends it, since a receive from
    /// the lost rank would otherwise wait for ever.
    const bool survives_losses;
    /// The layers above are gone, so completions have nobody to call. It orders nothing.
    std::atomic<bool> finalizing = false;
    std::mutex mutex;  ///< For `procs`.
    std::map<ferry_endpoint*, opal_proc_t*> procs;
    Context context;  ///< Last, since closing it runs completions that use the rest.
};

// Each fills in its part of the module.
void offer_messages(Module& module);
void offer_one_sided(Module& module);

}  // namespace ferry::openmpi
