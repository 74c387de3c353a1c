// Finds the parameter files that Open MPI would read in this process, without loading Open MPI.
#pragma once

#include <ferry/ferry.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace ferry::mca {

/// Each list has its strongest file first.
struct OpenMpiFiles {
    std::vector<std::filesystem::path> overriding{};  ///< Stronger than the launch line.
    std::vector<std::filesystem::path> of_job{};      ///< Named by --tune or -am.
    std::vector<std::filesystem::path> of_site{};     ///< The user's and the system's.
    /// Open MPI 5's launcher has put what it found in `of_site` into the environment too.
    bool are_in_environment = false;
};

OpenMpiFiles find_open_mpi_files(const ferry_options& options);

/// Expands ~/ to the home folder at the start and after each colon, as Open MPI does.
std::string expand_home(std::string_view value);

}  // namespace ferry::mca
