// Gathers the settings from every source, with their origins. Runs on the opening thread.
#pragma once

#include <ferry/ferry.h>

#include <span>

#include "framework/mca/notices.hpp"
#include "framework/mca/open_mpi_files.hpp"
#include "framework/mca/setting.hpp"

namespace ferry::mca {

struct Sources {
    std::span<const ferry_setting> given{};
    std::vector<std::string> environment{};      ///< NAME=VALUE
    std::vector<std::filesystem::path> files{};  ///< Ferry's own, strongest first.
    OpenMpiFiles open_mpi_files{};
    /// Open MPI's `btl` list, and its settings that ferry lacks, are for BTLs that run beside
    /// ferry.
    bool beside_open_mpi = false;
};

/// This process's environment, and ferry's and Open MPI's parameter files.
Sources usual_sources(const ferry_options& options);

/// Strongest first, with at most one setting of a name from each source.
std::vector<Setting> gather_settings(const Sources& sources, Notices& notices);

}  // namespace ferry::mca
