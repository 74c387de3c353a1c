#include "framework/mca/plugins.hpp"

#include <link.h>

#include <algorithm>
#include <fstream>

#include "framework/base/strings.hpp"

namespace ferry::mca {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view file_prefix = "ferry_btl_";

// dlopen maps a truncated library without complaint, and then dies of SIGBUS. The table of
// sections is the last thing in the file.
bool is_truncated(const fs::path& path) {
    ElfW(Ehdr) header{};
    std::ifstream file(path, std::ios::binary);
    if (!file.read(reinterpret_cast<char*>(&header), sizeof header)) return false;
    if (!std::equal(ELFMAG, &ELFMAG[SELFMAG], header.e_ident)) return false;
    return fs::file_size(path) < header.e_shoff + std::size_t{header.e_shnum} * header.e_shentsize;
}

help::Text load(PluginFile& file) {
    if (file.name.size() > longest_component_name) {
        return help::render("plugin-name-too-long", {{"limit", longest_component_name}});
    }
    if (is_truncated(file.path)) return help::render("plugin-truncated");
    file.library.reset(dlopen(file.path.c_str(), RTLD_NOW | RTLD_LOCAL));
    if (!file.library) return help::render("plugin-unloadable", {{"error", dlerror()}});
    const auto* plugin = static_cast<const Plugin*>(dlsym(file.library.get(), "ferry_plugin"));
    if (plugin == nullptr) return help::render("plugin-without-entry");
    if (plugin->abi != component_abi) {
        return help::render("plugin-other-version",
                            {{"theirs", plugin->abi}, {"ours", component_abi}});
    }
    file.plugin = plugin;
    return {};
}

std::vector<fs::path> plugin_paths(const fs::path& folder) {
    std::vector<fs::path> paths;
    std::error_code no_such_folder;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, no_such_folder)) {
        const fs::path& path = entry.path();
        if (path.filename().native().starts_with(file_prefix) && path.extension() == ".so") {
            paths.push_back(path);
        }
    }
    std::sort(paths.begin(), paths.end());
    return paths;
}

}  // namespace

fs::path installed_plugin_folder() {
    Dl_info library{};
    dladdr(reinterpret_cast<void*>(&installed_plugin_folder), &library);
    return fs::weakly_canonical(library.dli_fname).parent_path() / "ferry";
}

std::vector<PluginFile> load_plugins(std::string_view search_path) {
    std::vector<PluginFile> files;
    std::vector<std::string> loaded;
    for (const std::string& folder : split_list(search_path, ":")) {
        for (const fs::path& path : plugin_paths(folder)) {
            PluginFile file{path.stem().native().substr(file_prefix.size()), path};
            if (contains(loaded, file.name)) continue;
            file.fault = load(file);
            if (file.plugin != nullptr) loaded.push_back(file.name);
            files.push_back(std::move(file));
        }
    }
    return files;
}

}  // namespace ferry::mca
