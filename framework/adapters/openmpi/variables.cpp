#include "variables.hpp"

#include <cstdlib>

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

Variables::Variables(const mca_base_component_t& component) : component_(component) {
    // This Open MPI may be installed elsewhere than the one that ferry was built against.
    setenv("OPAL_SYSCONFDIR", opal_install_dirs.sysconfdir, 0);
    setenv("OPAL_PKGDATADIR", opal_install_dirs.opaldatadir, 0);
    const ferry_inspector inspector{
        .user = this, .parameter = [](void* self, const ferry_parameter_info* parameter) {
            static_cast<Variables*>(self)->add(*parameter);
        }};
    // A wrong setting is reported when the context opens, and then only once for the job.
    const Options quiet{.log = [](void* /*user*/, const char* /*text*/) {}};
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
