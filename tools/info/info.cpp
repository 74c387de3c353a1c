// ferry-info: what ferry finds on this host, and what its parameters are set to.
#include <fmt/format.h>

#include "../command_line.hpp"
#include "../text.hpp"

namespace {

using ferry::tools::dump;
using ferry::tools::Json;
using ferry::tools::printable;

void add(void* report, const char* list, Json entry) {
    (*static_cast<Json*>(report))[list].push_back(std::move(entry));
}

ferry::Status inspect(const ferry::Options& options, Json& report) {
    report["version"] = ferry_version();
    for (const char* list :
         {"components", "interfaces", "parameter_files", "open_mpi_files", "parameters"}) {
        report[list] = Json::array();
    }
    const ferry_inspector inspector{
        .user = &report,
        .component =
            [](void* user, const ferry_component_info* info) {
                const bool used = info->unused_because == nullptr;
                add(user, "components",
                    {{"name", info->name},
                     {"file", info->file},
                     {"kind", info->kind},
                     {"priority", info->priority},
                     {"used", used},
                     {"reason", used ? Json() : Json(info->unused_because)}});
            },
        .interface =
            [](void* user, const ferry_interface_info* info) {
                add(user, "interfaces",
                    {{"name", info->name},
                     {"address", info->address},
                     {"kind", info->kind},
                     {"mtu", info->mtu},
                     {"used", info->selected != 0}});
            },
        .parameter =
            [](void* user, const ferry_parameter_info* info) {
                add(user, "parameters",
                    {{"name", info->name},
                     {"value", info->value},
                     {"origin", info->origin},
                     {"default", info->default_value},
                     {"allowed", info->allowed},
                     {"help", info->help}});
            },
        .parameter_file = [](void* user, const char* path) { add(user, "parameter_files", path); },
        .open_mpi_file = [](void* user, const char* path) { add(user, "open_mpi_files", path); },
    };
    return options.lend([&](const ferry_options& raw) { return ferry_inspect(&raw, &inspector); });
}

// For text that ferry itself wrote. What comes from outside is shown through dump().
std::string plain(const Json& value) {
    return value.get<std::string>();
}

void print(const Json& report) {
    fmt::print("ferry {}\n\nComponents\n", plain(report["version"]));
    for (const Json& each : report["components"]) {
        fmt::print("  {:8} priority {:<3}  {}\n", printable(each["name"]), dump(each["priority"]),
                   each["used"] ? "in use" : "not used: " + plain(each["reason"]));
    }
    fmt::print("\nInterfaces\n");
    for (const Json& each : report["interfaces"]) {
        fmt::print("  {:12} {:30} {}{}\n", printable(each["name"]), plain(each["address"]),
                   plain(each["kind"]), each["used"] ? "" : ", not used");
    }
    fmt::print("\nParameter files, strongest first\n");
    for (const Json& path : report["parameter_files"]) fmt::print("  {}\n", printable(path));
    fmt::print("\nOpen MPI's parameter files, strongest first\n");
    for (const Json& path : report["open_mpi_files"]) fmt::print("  {}\n", printable(path));
    fmt::print("\nParameters\n");
    for (const Json& each : report["parameters"]) {
        fmt::print("  {} = {} ({})\n      {}\n      Takes {}.\n", printable(each["name"]),
                   dump(each["value"]), plain(each["origin"]), plain(each["help"]),
                   plain(each["allowed"]));
    }
}

}  // namespace

int main(int argc, char** argv) {
    bool json = false;
    ferry::tools::CommandLine command_line(
        "ferry-info", "Shows ferry's components, this host's interfaces, and every parameter.");
    command_line.flag("--json", json, "Print JSON");
    return command_line.run(argc, argv, [&](const ferry::Options& options) {
        Json report;
        const ferry::Status status = inspect(options, report);
        json ? fmt::print("{}\n", dump(report, 2)) : print(report);
        return status == FERRY_DONE ? 0 : 1;
    });
}
