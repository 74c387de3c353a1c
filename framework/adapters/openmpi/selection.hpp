// Makes ferry the only BTL that starts, unless the user has listed others beside it. Runs in
// MPI_Init.
#pragma once

namespace ferry::openmpi {

/// The component's open function, which Open MPI calls before it starts any BTL.
int displace_other_btls() noexcept;

}  // namespace ferry::openmpi
