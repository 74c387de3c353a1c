// The BTL module: one for all peers, over one ferry context. An Open MPI endpoint is a
// ferry_endpoint. The PML shares its context and its handling of failures. Any thread that Open MPI
// allows may call.
#pragma once

#include <atomic>
#include <deque>
#include <ferry/ferry.hpp>
#include <functional>
#include <map>

#include "../pool.hpp"
#include "opal.hpp"

namespace ferry::openmpi {

struct Module;
struct Registration;

/// A send descriptor: bytes of its own, and perhaps a payload that stays in the user's buffer.
struct Fragment : mca_btl_base_descriptor_t {
    Module* module;
    mca_btl_base_endpoint_t* endpoint;
    std::array<mca_btl_base_segment_t, 2> segments;
    ferry_request request;
    mca_btl_base_tag_t tag;
    bool is_large;
};

template <std::size_t Size>
struct SizedFragment : Fragment {
    static constexpr std::size_t capacity = Size;

    SizedFragment* next_free;
    alignas(8) std::array<std::byte, Size> bytes;
};
/// Every header fits a small fragment, and so does what Open MPI would have sent inline.
using SmallFragment = SizedFragment<512>;
using LargeFragment = SizedFragment<max_message>;

/// A put, get or atomic in flight, with its completion callback.
struct Transfer {
    /// Whether Open MPI still has the local buffer, and the state that the callback uses.
    [[nodiscard]] bool is_awaited() const noexcept;

    Transfer* next_free;
    Module* module;
    mca_btl_base_endpoint_t* endpoint;
    void* local_address;
    mca_btl_base_registration_handle_t* local_handle;
    mca_btl_base_rdma_completion_fn_t callback;
    void* context;
    void* data;
    bool fetches;           ///< Whether it writes to `local_address`.
    bool is_receive;        ///< Whether it is ob1's get of a message.
    Registration* receive;  ///< Its buffer, under ULFM, until the receive has been cancelled.
    ferry_request request;
};

/// How a job outlives one of its ranks.
enum class Recovery {
    none,      ///< It does not: a receive from the lost rank would wait for ever.
    launcher,  ///< mpirun 4's --enable-recovery, in which only sends to that rank fail.
    ulfm,
};

/// A peer that has failed, and when ULFM is to hear of it.
struct Loss {
    ferry_endpoint* peer;
    Status status;
    std::chrono::steady_clock::time_point due;
};

struct Module : mca_btl_base_module_t {
    Module(mca_btl_base_component_t& component, Context opened, bool thread_safe);

    static Module& of(mca_btl_base_module_t* base) noexcept { return *static_cast<Module*>(base); }
    static ferry_endpoint* peer(mca_btl_base_endpoint_t* endpoint) noexcept {
        return reinterpret_cast<ferry_endpoint*>(endpoint);
    }

    /// Throws ferry::Error.
    ferry_endpoint* endpoint_for(const opal_process_name_t& name) {
        if (name.jobid == opal_proc_local_get()->proc_name.jobid)
            return context.endpoint(name.vpid).handle();
        // Open MPI does not say how large another job is, only which of its ranks matter.
        const std::string job = namespace_of(name.jobid);
        context.add_job(job, name.vpid + 1);
        return context.endpoint(name.vpid, job.c_str()).handle();
    }

    /// Reports a failed operation, after ferry has logged the cause. That ends the job, unless ULFM
    /// recovers from it.
    void report_failure(ferry_endpoint* peer, Status status) noexcept;
    /// For a window's get or fetching atomic. osc/rdma would hand out the result that never came,
    /// so this ends the rank even under ULFM.
    void report_fetch_failure(ferry_endpoint* peer, Status status) noexcept;
    [[nodiscard]] bool recovers_from(Status status) const noexcept;
    /// Whether the job goes on without being told, so long as no transfer is under way.
    [[nodiscard]] bool ignores(Status status) const noexcept;
    void on_peer_end(ferry_endpoint* peer, Status status) noexcept;
    /// Tells ULFM of the peers that ferry has lost, and ferry of those that ULFM has given up.
    void exchange_failures() noexcept;

    /// The layers above are gone, so the completions that this runs do not call them. It may be
    /// called twice.
    void close() noexcept {
        if (before_close) std::exchange(before_close, nullptr)();
        is_finalizing = true;
        context.close();
    }

    adapters::Pool<SmallFragment> small_fragments;
    adapters::Pool<LargeFragment> large_fragments;
    adapters::Pool<Transfer> transfers;
    mca_btl_base_module_error_cb_fn_t on_error = nullptr;
    const Recovery recovery;
    const bool is_thread_safe;
    const bool has_background_handlers;
    bool is_finalizing = false;  ///< By then, only one thread runs handlers and completions.
    /// Runs in the first add_procs, which follows the exchange of addresses.
    std::function<void()> after_fence;
    /// Either plugin may be the one that closes the context.
    std::function<void()> before_close;
    std::mutex mutex;  ///< For the three below, and the links between receives and their gets.
    std::map<ferry_endpoint*, opal_proc_t*> procs;
    ferry_endpoint* last_checked = nullptr;
    std::deque<Loss> unreported;
    /// This rank, if ferry's self component serves it. Its sends go straight to their handlers.
    mca_btl_base_endpoint_t* own_endpoint = nullptr;
    Context context;  ///< Last, since closing it runs completions that use the rest.
};

// Each of these fills in its part of the module's function table.
void set_message_functions(Module& module);
void set_rdma_functions(Module& module);

}  // namespace ferry::openmpi
