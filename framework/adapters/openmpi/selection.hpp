// Makes ferry the only BTL that starts, unless the user has listed others beside it. Runs in
// MPI_Init.
#pragma once

namespace ferry::openmpi {

/// The component's open function, which Open MPI calls before it starts any BTL.
int displace_other_btls() noexcept;
/// Leaves the windows that MPI_Win_allocate makes within a node to osc/sm, as happens over btl/tcp.
void prefer_osc_sm() noexcept;

}  // namespace ferry::openmpi
