// Whether the running Open MPI is one that the plugin can be used in. Runs in MPI_Init.
#pragma once

namespace ferry::openmpi {

/// If the versions do not match, the job's first rank prints why.
bool is_for_this_open_mpi() noexcept;

}  // namespace ferry::openmpi
