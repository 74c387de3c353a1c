#include "variables.hpp"

extern "C" {
#include <opal/mca/installdirs/installdirs.h>
}

namespace ferry::openmpi {
namespace {

constexpr std::string_view prefix = "btl_";

std::string suffix_for(std::string_view parameter) {
    if (parameter == "btl") return "components";
    return std::string(parameter.substr(parameter.starts_with(prefix) ? prefix.size() : 0));
}

}  // namespace

// The folders cannot go in the environment: PMIx's thread may be reading it, and setenv frees it.
Options options_for_this_open_mpi() {
    return {.open_mpi_sysconfdir = opal_install_dirs.sysconfdir,
            .open_mpi_pkgdatadir = opal_install_dirs.opaldatadir};
}

Variables::Variables(const mca_base_component_t& component) : component_(component) {
    const ferry_inspector inspector{
        .user = this,
        .component =
            [](void* self, const ferry_component_info* found) {
                if (found->unused_because == nullptr && std::string_view(found->kind) == "host")
                    static_cast<Variables*>(self)->uses_shared_memory_ = true;
            },
        .parameter =
            [](void* self, const ferry_parameter_info* parameter) {
                static_cast<Variables*>(self)->add(*parameter);
            }};
    // A wrong setting is reported when the context opens, and then only once for the job.
    Options quiet = options_for_this_open_mpi();
    quiet.log = [](void* /*user*/, const char* /*text*/) {};
    (void)quiet.lend(
        [&](const ferry_options& options) { return ferry_inspect(&options, &inspector); });
}

// All are strings, so that Open MPI leaves the checks to ferry.
void Variables::add(const ferry_parameter_info& parameter) {
    Variable& variable =
        variables_.emplace_back(Variable{suffix_for(parameter.name), parameter.value, nullptr});
    variable.value = variable.initial.data();
    const std::string help = std::string(parameter.help) + " Takes " + parameter.allowed + ".";
    mca_base_component_var_register(&component_, variable.suffix.c_str(), help.c_str(),
                                    MCA_BASE_VAR_TYPE_STRING, nullptr, 0, mca_base_var_flag_t{},
                                    OPAL_INFO_LVL_1, MCA_BASE_VAR_SCOPE_READONLY, &variable.value);
}

}  // namespace ferry::openmpi
