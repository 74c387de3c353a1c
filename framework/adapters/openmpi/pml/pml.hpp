// The PML's state. Open MPI's PML functions take no pointer to it, so there is one for the process.
#pragma once

#include <ferry/tagged.hpp>

#include "../module.hpp"
#include "ompi.hpp"

namespace ferry::openmpi::pml {

struct State {
    /// Ends the job over a failed operation, unless it is to go on. Returns MPI's error for it.
    [[gnu::cold, gnu::noinline]] int report_failure(ferry_endpoint* peer,
                                                    Status status) const noexcept {
        if (!btl->ignores(status)) btl->report_failure(peer, status);
        return MPI_ERR_INTERN;
    }

    /// Polls ferry directly, which halves the cost of an empty poll. Open MPI's other parts, such
    /// as nonblocking collectives, mostly wait for messages, so they get their turn after any
    /// event. That turn is left out if the caller `is_satisfied()`, so that it can return at once.
    template <typename Condition>
    void progress(Condition is_satisfied) noexcept {
        constexpr unsigned polls_per_turn = 32;
        const unsigned count = polls.load(std::memory_order_relaxed) + 1;
        polls.store(count, std::memory_order_relaxed);
        if (count % polls_per_turn == 0 || opal_progress_yield_when_idle ||
            (opal_using_threads() && !btl->is_thread_safe) ||
            (ferry_progress(context) > 0 && !is_satisfied())) [[unlikely]]
            opal_progress();
    }

    Module* btl;  ///< Owns the context, and carries windows over it.
    ferry_context* context;
    ferry_matcher* matcher;       ///< Null until Open MPI has enabled this PML.
    std::atomic<unsigned> polls;  ///< It may miss some, and orders nothing.
    opal_free_list_t requests;
    /// Stands for every MPI_Isend that was over at once. Waiting for it writes any waiting batch.
    ompi_request_t completed_send;
};

inline State state{};

// Each of these fills in its part of the module's function table.
void set_send_functions(mca_pml_base_module_t& module) noexcept;
void set_receive_functions(mca_pml_base_module_t& module) noexcept;

}  // namespace ferry::openmpi::pml
