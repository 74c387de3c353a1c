#include "framework/mca/open_mpi_names.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "framework/base/strings.hpp"
#include "framework/mca/framework_parameters.hpp"
#include "framework/mca/open_mpi_files.hpp"

namespace ferry::mca {
namespace {

constexpr std::string_view ferrys_prefix = "btl_ferry_";

// Open MPI takes a variable with its project's name in front, too.
std::string without_project(std::string_view typed) {
    std::string name = lower_case(trim(typed));
    return name.starts_with("opal_btl") || name == "opal_smsc" ? name.substr(5) : name;
}

// Open MPI reads numbers as C does, with a suffix for 1024, and ignores whatever follows. Text that
// does not start with a number is left for ferry to report.
template <long long Least, long long Most>
std::string read_number(const std::string& value) {
    char* end = nullptr;
    long long number = std::clamp(std::strtoll(value.c_str(), &end, 0), Least, Most);
    if (end == value.c_str() && !value.empty()) return value;
    if (*end == 'k' || *end == 'K') number = std::clamp(number * 1024, Least, Most);
    return std::to_string(number);
}

constexpr auto read_eager_limit =
    read_number<eager_limit_parameter.least, eager_limit_parameter.most>;

std::string read_verbosity(const std::string& value) {
    if (contains({"none", "error"}, value)) return "0";
    if (contains({"component", "warn", "info", "trace", "debug", "max"}, value)) return "1";
    return read_number<0, 100>(value);
}

// The numbers are those of the mechanisms in Open MPI 4.1.
std::string read_mechanism(const std::string& value) {
    if (contains({"emulated", "3", "4"}, lower_case(value))) return "none";
    return value == "1" ? "cma" : value;
}

/// A parameter that both Open MPI and ferry have.
struct SharedParameter {
    std::string_view name;
    std::string (*read)(const std::string& value) = nullptr;  // Null if it needs no translation.
};

// A lowest port is not clamped to the limit, since that would name a port that nobody asked for.
constexpr std::array<SharedParameter, 19> shared_parameters{{
    {"btl_base_verbose", read_verbosity},
    {"btl_openib_eager_limit", read_eager_limit},
    {"btl_openib_gid_index", read_number<-1, 256>},
    {"btl_openib_ib_retry_count", read_number<0, 7>},
    {"btl_openib_ib_service_level", read_number<0, 16>},
    {"btl_openib_ib_timeout", read_number<0, 31>},
    {"btl_openib_if_exclude"},
    {"btl_openib_if_include"},
    {"btl_openib_pkey", read_number<0, 0x10000>},
    {"btl_sm_eager_limit", read_eager_limit},
    {"btl_sm_single_copy_mechanism", read_mechanism},
    {"btl_tcp_eager_limit", read_eager_limit},
    {"btl_tcp_if_exclude"},
    {"btl_tcp_if_include"},
    {"btl_tcp_port_min_v4", read_number<-1, 65536>},
    {"btl_tcp_port_min_v6", read_number<-1, 65536>},
    {"btl_tcp_port_range_v4", read_number<-1, 65535>},
    {"btl_tcp_port_range_v6", read_number<-1, 65535>},
    {"btl_tcp_progress_thread", read_number<0, 1>},
}};

// Open MPI 5 has a framework, smsc, in place of the single-copy parameter.
bool shuts_out_cma(std::string_view list) {
    const bool excludes = list.starts_with('^');
    return !list.empty() && contains(split_list(list.substr(excludes ? 1 : 0)), "cma") == excludes;
}

// A list that names ferry chooses among Open MPI's BTLs, and not among ferry's components.
bool selects_ferry(std::string_view list) {
    return !list.starts_with('^') && contains(split_list(list), "ferry");
}

}  // namespace

std::string canonical_name(std::string_view typed) {
    std::string name = without_project(typed);
    if (name == "btl_ferry_components") return "btl";
    if (name.starts_with(ferrys_prefix)) {
        name.erase(0, ferrys_prefix.size());
        if (!name.starts_with("mca_")) name.insert(0, "btl_");
    }
    constexpr std::string_view vader = "btl_vader_";
    return name.starts_with(vader) ? name.replace(0, vader.size(), "btl_sm_") : name;
}

OpenMpiSettings::OpenMpiSettings(std::vector<Setting> source, Scope scope) {
    for (Setting& setting : source) {
        const std::string name = without_project(setting.name);
        setting.name = canonical_name(name);
        setting.value = expand_home(trim(setting.value));
        if (name.starts_with(ferrys_prefix)) {
            for_ferry.push_back(std::move(setting));
            continue;
        }
        if (name == "smsc" && shuts_out_cma(setting.value)) {
            setting.name = "btl_sm_single_copy_mechanism";
            setting.value = "none";
        }
        const bool is_list = name == "btl" && !selects_ferry(setting.value);
        if (!is_list && !setting.name.starts_with("btl_")) continue;
        const auto* shared =
            std::ranges::find(shared_parameters, setting.name, &SharedParameter::name);
        if (shared != shared_parameters.end() && shared->read != nullptr)
            setting.value = shared->read(setting.value);
        setting.scope = scope;
        setting.is_optional = shared != shared_parameters.end() || scope == Scope::open_mpi_site;
        own.push_back(std::move(setting));
    }
}

}  // namespace ferry::mca
