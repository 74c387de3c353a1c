// Finds and loads the plugins on the component path. Runs on the opening thread.
#pragma once

#include <dlfcn.h>

#include <ferry/component.hpp>

#include <filesystem>

#include "help_text/help.hpp"

namespace ferry::mca {

/// The handshake has room for this much of a component's name.
inline constexpr std::size_t longest_component_name = 15;

struct PluginFile {
    std::string name;
    std::filesystem::path path;
    Owner<void, dlclose> library{};
    const Plugin* plugin = nullptr;  ///< Null if it could not be loaded,
    help::Text fault{};              ///< for this reason.
};

/// The folder `ferry` beside this library, wherever that has been put.
std::filesystem::path installed_plugin_folder();

/// Every ferry_btl_<name>.so in the folders of `search_path`, which colons separate. A file that
/// loads hides later ones of its name.
std::vector<PluginFile> load_plugins(std::string_view search_path);

}  // namespace ferry::mca
