// Whether the running Open MPI is one that the plugin can be used in. Runs in MPI_Init.
#pragma once

#include <cstdlib>
#include <cstring>

namespace ferry::openmpi {

/// For a message that one rank gives for all. It reads none of Open MPI's structures.
inline bool is_first_rank() noexcept {
    const char* rank = std::getenv("PMIX_RANK");
    return rank == nullptr || std::strcmp(rank, "0") == 0;
}

/// If the versions do not match, the job's first rank prints why.
bool is_for_this_open_mpi() noexcept;

}  // namespace ferry::openmpi
