// The PML's state. Open MPI's PML functions take no pointer to it, so there is one for the process.
#pragma once

#include <ferry/tagged.hpp>

#include "../module.hpp"
#include "ompi.hpp"

namespace ferry::openmpi::pml {

struct State {
    /// Ends the job over a failed operation, unless it is to go on. Returns MPI's error for it.
    [[gnu::cold]] int fail(ferry_endpoint* peer, Status status) const noexcept {
        if (!btl->ignores(status)) btl->fail(peer, status);
        return MPI_ERR_INTERN;
    }

    Module* btl;  ///< Owns the context, and carries windows over it.
    ferry_context* context;
    ferry_matcher* matcher;  ///< Null until Open MPI has enabled this PML.
    opal_free_list_t requests;
};

inline State state{};

// Each of these fills in its part of the module's function table.
void offer_sends(mca_pml_base_module_t& module) noexcept;
void offer_receives(mca_pml_base_module_t& module) noexcept;

}  // namespace ferry::openmpi::pml
