// Translates Open MPI's parameter names and values into ferry's.
#pragma once

#include <vector>

#include "framework/mca/setting.hpp"

namespace ferry::mca {

/// Ferry's name for any spelling of it: in either case, as btl_ferry_X, or with vader for sm.
std::string canonical_name(std::string_view typed);

/// The BTL settings in one of Open MPI's sources. Its other settings are dropped.
struct OpenMpiSettings {
    OpenMpiSettings(std::vector<Setting> source, Scope scope);

    std::vector<Setting> for_ferry;  ///< Spelt btl_ferry_X.
    std::vector<Setting> own;        ///< Under Open MPI's names, with values as ferry writes them.
};

}  // namespace ferry::mca
