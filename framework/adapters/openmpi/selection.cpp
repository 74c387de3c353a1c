#include "selection.hpp"

#include <algorithm>
#include <cstring>

#include "find_variable.hpp"

namespace ferry::openmpi {

// Under a list such as ^openib, Open MPI's shared memory would outrank ferry, osc/rdma would prefer
// the BTLs that it knows by name, and btl/tcp would take half of the ports of a range.
int displace_other_btls() noexcept {
    char* const* selection = find_variable<char*>("btl");
    char** started = find_variable<char*>("btl_base_include");
    if (selection == nullptr || started == nullptr) return OPAL_SUCCESS;
    const bool names_btls = *selection != nullptr && **selection != '^';
    if (!names_btls && *started == nullptr) *started = strdup("ferry");  // Open MPI frees it.
    return OPAL_SUCCESS;
}

// Open MPI 4.1 ranks osc/rdma just above osc/sm, and relies on it to decline btl/tcp.
void prefer_osc_sm() noexcept {
    constexpr unsigned below_osc_sm = 99;
    mca_base_var_source_t source{};
    auto* priority = find_variable<unsigned>("osc_rdma_priority", &source);
    if (priority != nullptr && source == MCA_BASE_VAR_SOURCE_DEFAULT)
        *priority = std::min(*priority, below_osc_sm);
}

}  // namespace ferry::openmpi
