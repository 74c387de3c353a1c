// Reaches the variables of other parts of Open MPI.
#pragma once

#include "opal.hpp"

namespace ferry::openmpi {

/// Where Open MPI keeps the value, or null if no loaded component has that variable.
template <typename Value>
Value* find_variable(const char* name, mca_base_var_source_t* source = nullptr) noexcept {
    int index = -1;
    Value* storage = nullptr;
    if (mca_base_var_find_by_name(name, &index) == OPAL_SUCCESS)
        mca_base_var_get_value(index, static_cast<void*>(&storage), source, nullptr);
    return storage;
}

/// Whether there is such a variable, and it is not zero.
template <typename Value = bool>
bool is_enabled(const char* name) noexcept {
    const Value* value = find_variable<Value>(name);
    return value != nullptr && *value != Value{};
}

}  // namespace ferry::openmpi
