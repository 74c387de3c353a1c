#include "variables.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace ferry::openmpi {
namespace {

constexpr std::string_view prefix = "btl_";

std::string suffix_for(std::string_view parameter) {
    if (parameter == "btl") return "components";
    return std::string(parameter.substr(parameter.starts_with(prefix) ? prefix.size() : 0));
}

Setting setting_for(const std::string& suffix, std::string value, const char* file) {
    const std::string name = suffix == "components"       ? "btl"
                             : suffix.starts_with("mca_") ? suffix
                                                          : "btl_" + suffix;
    const std::string where = file == nullptr ? "through Open MPI" : std::string("in ") + file;
    return {name, std::move(value), "set as btl_ferry_" + suffix + " " + where};
}

// Ferry's messages give its parameters their own names. One write keeps ranks from interleaving.
void log(void* /*user*/, const char* text) noexcept {
    constexpr std::string_view hint =
        "  In Open MPI, ferry's btl_X is --mca btl_ferry_X, and its btl is btl_ferry_components.\n";
    const bool names_one = std::strstr(text, " btl") != nullptr;
    const std::array<iovec, 2> pieces{{{const_cast<char*>(text), std::strlen(text)},
                                       {const_cast<char*>(hint.data()), hint.size()}}};
    [[maybe_unused]] const ssize_t written =
        writev(STDERR_FILENO, pieces.data(), names_one ? 2 : 1);
}

}  // namespace

Variables::Variables(const mca_base_component_t& component) : component_(component) {
    const ferry_inspector inspector{
        .user = this, .parameter = [](void* self, const ferry_parameter_info* parameter) {
            static_cast<Variables*>(self)->add(*parameter);
        }};
    // A wrong setting is reported when the context opens, and then only once for the job.
    const Options quiet{.shares_launcher = true,
                        .log = [](void* /*user*/, const char* /*text*/) {}};
    (void)quiet.lend(
        [&](const ferry_options& options) { return ferry_inspect(&options, &inspector); });
}

// All are strings, so that it is ferry that checks them, with its own messages.
void Variables::add(const ferry_parameter_info& parameter) {
    Variable& variable =
        variables_.emplace_back(Variable{suffix_for(parameter.name), parameter.value, nullptr, -1});
    variable.value = variable.initial.data();
    const std::string help = std::string(parameter.help) + " Takes " + parameter.allowed + ".";
    variable.index = mca_base_component_var_register(
        &component_, variable.suffix.c_str(), help.c_str(), MCA_BASE_VAR_TYPE_STRING, nullptr, 0,
        mca_base_var_flag_t{}, OPAL_INFO_LVL_1, MCA_BASE_VAR_SCOPE_READONLY, &variable.value);
}

std::vector<Setting> Variables::settings() const {
    std::vector<Setting> settings;
    for (const Variable& variable : variables_) {
        mca_base_var_source_t source = MCA_BASE_VAR_SOURCE_DEFAULT;
        const char* file = nullptr;
        mca_base_var_get_value(variable.index, nullptr, &source, &file);
        if (source == MCA_BASE_VAR_SOURCE_DEFAULT) continue;
        settings.push_back(setting_for(variable.suffix,
                                       variable.value == nullptr ? "" : variable.value,
                                       source == MCA_BASE_VAR_SOURCE_FILE ? file : nullptr));
    }
    // A name that nobody has registered arrives in the environment, and Open MPI says nothing.
    constexpr std::string_view ours = "OMPI_MCA_btl_ferry_";
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string_view text = *entry;
        const std::size_t equals = text.find('=');
        if (!text.starts_with(ours) || equals == std::string_view::npos) continue;
        const std::string suffix(text.substr(ours.size(), equals - ours.size()));
        if (std::ranges::none_of(variables_,
                                 [&](const Variable& each) { return each.suffix == suffix; })) {
            settings.push_back(setting_for(suffix, std::string(text.substr(equals + 1)), nullptr));
        }
    }
    return settings;
}

Options context_options(const Variables& variables) {
    return {.settings = variables.settings(), .shares_launcher = true, .log = log};
}

}  // namespace ferry::openmpi
