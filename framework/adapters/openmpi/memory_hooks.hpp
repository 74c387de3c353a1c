// Passes Open MPI's reports of unmapped memory on to ferry, which can then cache registrations.
#pragma once

#include <ferry/ferry.h>

namespace ferry::openmpi {

/// Does nothing if the context registers no memory, Open MPI has no hooks, or mpi_leave_pinned is
/// 0.
void start_memory_hooks(ferry_context* context) noexcept;
/// Call before the context closes.
void stop_memory_hooks() noexcept;

}  // namespace ferry::openmpi
