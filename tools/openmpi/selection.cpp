#include "selection.hpp"

#include <cstring>

#include "opal.hpp"

namespace ferry::openmpi {
namespace {

char** storage_of(const char* variable) noexcept {
    int index = -1;
    char** storage = nullptr;
    mca_base_var_find_by_name(variable, &index);
    mca_base_var_get_value(index, static_cast<void*>(&storage), nullptr, nullptr);
    return storage;
}

}  // namespace

// Under a list such as ^openib, Open MPI's shared memory would outrank ferry, osc/rdma would prefer
// the BTLs that it knows by name, and btl/tcp would take half of the ports of a range.
int displace_other_btls() noexcept {
    char* const* selection = storage_of("btl");
    char** started = storage_of("btl_base_include");
    if (selection == nullptr || started == nullptr) return OPAL_SUCCESS;
    const bool names_btls = *selection != nullptr && **selection != '^';
    if (!names_btls && *started == nullptr) *started = strdup("ferry");  // Open MPI frees it.
    return OPAL_SUCCESS;
}

}  // namespace ferry::openmpi
