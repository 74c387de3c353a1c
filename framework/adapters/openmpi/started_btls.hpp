// Reads Open MPI's lists, such as that of the BTLs that have started. Runs in MPI_Init.
#pragma once

#include <string_view>
#include <vector>

#include "opal.hpp"

extern "C" {
#include <opal/mca/btl/base/base.h>
}

namespace ferry::openmpi {

/// The BTL's version check is stricter than this one, so it declines wherever this fails.
inline bool can_read_open_mpis_lists() noexcept {
    const long running = std::strtol(opal_version_string, nullptr, 10);
    return (running == OPAL_MAJOR_VERSION || running == 0) &&
           opal_list_item_t_class.cls_sizeof == sizeof(opal_list_item_t);
}

template <typename Item>
std::vector<Item*> items_of(opal_list_t& list) {
    std::vector<Item*> items;
    for (opal_list_item_t* item = opal_list_get_first(&list); item != opal_list_get_end(&list);
         item = opal_list_get_next(item))
        items.push_back(reinterpret_cast<Item*>(item));
    return items;
}

inline std::vector<mca_btl_base_selected_module_t*> started_btls() {
    return items_of<mca_btl_base_selected_module_t>(mca_btl_base_modules_initialized);
}

/// Null if it has not started.
inline mca_btl_base_module_t* ferrys_btl() {
    for (const auto* each : started_btls()) {
        if (each->btl_component->btl_version.mca_component_name == std::string_view("ferry"))
            return each->btl_module;
    }
    return nullptr;
}

}  // namespace ferry::openmpi
