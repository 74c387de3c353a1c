#include "framework/mca/open_mpi_files.hpp"

#include <algorithm>
#include <cstdlib>

#include "framework/base/strings.hpp"
#include "framework/config.hpp"

namespace ferry::mca {
namespace {

using Path = std::filesystem::path;

constexpr const char* system_file_name = "openmpi-mca-params.conf";

std::string variable_or_empty(const char* name) {
    const char* value = std::getenv(name);
    return value == nullptr ? "" : expand_home(value);
}

bool is_there(const Path& path) {
    std::error_code unreachable;
    return std::filesystem::exists(path, unreachable);
}

// These variables are how an Open MPI that has been moved finds its own folders.
Path open_mpi_folder(const char* given, const char* variable, const char* within_prefix,
                     const char* as_built) {
    if (given != nullptr) return given;
    if (const std::string named = variable_or_empty(variable); !named.empty()) return named;
    const Path prefix = variable_or_empty("OPAL_PREFIX");
    const bool has_moved = !prefix.empty() && is_there(prefix / "etc" / system_file_name);
    return has_moved ? prefix / within_prefix : as_built;
}

// A bare name is looked for along a search path. Other names are relative to where mpirun started.
void add_named_files(std::vector<Path>& files, const char* variable, const char* separator,
                     const Path& data) {
    const std::string forced = variable_or_empty("OMPI_MCA_mca_base_param_file_path_force");
    std::string search = variable_or_empty("OMPI_MCA_mca_base_param_file_path");
    if (search.empty()) search = (data / "amca-param-sets").native() + ":.";
    const std::vector<std::string> folders = split_list(forced + ":" + search, ":");
    for (const Path name : split_list(variable_or_empty(variable), separator)) {
        const auto folder =
            std::ranges::find_if(folders, [&](const Path& each) { return is_there(each / name); });
        const bool searched = !name.has_parent_path() && folder != folders.end();
        files.push_back(Path(searched ? *folder : forced) / name);
    }
}

}  // namespace

OpenMpiFiles find_open_mpi_files(const ferry_options& options) {
    std::string listed = variable_or_empty("OMPI_MCA_mca_base_param_files");
    if (listed.empty()) listed = variable_or_empty("OMPI_MCA_mca_param_files");
    if (listed == "none") return {};

    const Path system = open_mpi_folder(options.open_mpi_sysconfdir, "OPAL_SYSCONFDIR", "etc",
                                        config::open_mpi_sysconfdir);
    const Path data = open_mpi_folder(options.open_mpi_pkgdatadir, "OPAL_PKGDATADIR",
                                      "share/openmpi", config::open_mpi_pkgdatadir);
    OpenMpiFiles files{.overriding = {system / "openmpi-mca-params-override.conf"},
                       .are_in_environment = std::getenv("OPAL_USER_PARAMS_GIVEN") != nullptr ||
                                             std::getenv("OPAL_SYS_PARAMS_GIVEN") != nullptr};
    add_named_files(files.of_job, "OMPI_MCA_mca_base_envar_file_prefix", ",", data);
    add_named_files(files.of_job, "OMPI_MCA_mca_base_param_file_prefix", ":", data);
    for (const std::string& file : split_list(listed, ",")) files.of_site.emplace_back(file);
    if (listed.empty()) {
        const Path home = variable_or_empty("HOME");
        if (!home.empty()) files.of_site.push_back(home / ".openmpi/mca-params.conf");
        files.of_site.push_back(system / system_file_name);
    }
    return files;
}

std::string expand_home(std::string_view value) {
    const char* home = std::getenv("HOME");
    std::string expanded;
    for (std::size_t at = 0; at < value.size(); ++at) {
        const bool is_home =
            value.substr(at).starts_with("~/") && (at == 0 || value[at - 1] == ':');
        expanded += is_home && home != nullptr ? std::string_view(home) : value.substr(at, 1);
    }
    return expanded;
}

}  // namespace ferry::mca
