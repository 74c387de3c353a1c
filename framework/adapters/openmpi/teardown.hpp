// Tells when Open MPI is about to destroy its communicators and its PML. A BTL is finalized only
// long after that, and del_procs comes after the communicators too. Runs on MPI's thread.
#pragma once

namespace ferry::openmpi {

/// `callback` runs once, after MPI_Finalize's last use of the BTL. For use in the first add_procs.
void call_before_teardown(void (*callback)()) noexcept;

}  // namespace ferry::openmpi
