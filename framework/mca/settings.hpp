// Gathers what has been set, and where, from every source. Runs on the opening thread.
#pragma once

#include <ferry/ferry.h>

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "framework/mca/notices.hpp"

namespace ferry::mca {

struct Setting {
    std::string name;
    std::string value;
    help::Text origin;
};

/// In order of strength.
struct Sources {
    std::span<const ferry_setting> given{};
    std::vector<std::string> environment{};  ///< NAME=VALUE
    std::vector<std::filesystem::path> files{};
};

/// This process's environment, and the user's and the system's parameter files.
Sources usual_sources(const ferry_options& options);

/// The strongest setting of each name.
std::vector<Setting> gather_settings(const Sources& sources, Notices& notices);

}  // namespace ferry::mca
