#include "framework/mca/sources.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "framework/base/strings.hpp"
#include "framework/config.hpp"
#include "framework/mca/open_mpi_names.hpp"
#include "framework/mca/parameter_file.hpp"

namespace ferry::mca {
namespace {

using Settings = std::vector<Setting>;

constexpr std::size_t longest_setting = 4096;

Settings given_settings(std::span<const ferry_setting> given) {
    Settings settings;
    for (const ferry_setting& each : given) {
        settings.emplace_back(each.name, each.value,
                              each.origin == nullptr ? help::render("origin-given")
                                                     : help::Text::escape(each.origin));
    }
    return settings;
}

Settings variables(const Sources& sources, std::string_view prefix, std::string_view origin) {
    Settings settings;
    for (const std::string_view entry : sources.environment) {
        const std::size_t equals = entry.find('=');
        if (!entry.starts_with(prefix) || equals == std::string_view::npos) continue;
        const std::string_view variable = entry.substr(0, equals);
        settings.emplace_back(variable.substr(prefix.size()), entry.substr(equals + 1),
                              help::render(origin, {{"variable", variable}}));
    }
    return settings;
}

/// Open MPI's sources, strongest first.
struct OpenMpiSources {
    OpenMpiSources(const Sources& sources, Notices& notices) {
        const OpenMpiFiles& files = sources.open_mpi_files;
        Settings launched = variables(sources, "OMPI_MCA_", "origin-launcher");
        // A file's `btl` list is about Open MPI's BTLs: Debian's shuts out openib.
        const auto read = [&](const std::filesystem::path& path, Scope scope) {
            Settings lines = read_parameter_file(path, Syntax::open_mpi, notices);
            if (files.are_in_environment) drop_copies(launched, lines);
            OpenMpiSettings settings(std::move(lines), scope);
            std::erase_if(settings.own, [](const Setting& each) { return each.name == "btl"; });
            return settings;
        };
        for (const auto& path : files.of_site)
            below_ferrys_files.push_back(read(path, Scope::open_mpi_site));
        for (const auto& path : files.overriding)
            above_ferrys_files.push_back(read(path, Scope::open_mpi_site));
        above_ferrys_files.emplace_back(launched, Scope::open_mpi_job);
        if (sources.beside_open_mpi) {
            std::erase_if(above_ferrys_files.back().own,
                          [](const Setting& each) { return each.name == "btl"; });
        }
        for (const auto& path : files.of_job)
            above_ferrys_files.push_back(read(path, Scope::open_mpi_job));
    }

    static void drop_copies(Settings& launched, const Settings& lines) {
        std::erase_if(launched, [&](const Setting& copy) {
            return std::ranges::any_of(lines, [&](const Setting& line) {
                return line.name == copy.name && parse_value(copy.value) == line.value;
            });
        });
    }

    std::vector<OpenMpiSettings> above_ferrys_files;
    std::vector<OpenMpiSettings> below_ferrys_files;
};

// Within one source the last setting of a name wins, and an earlier, different one gets a warning.
void add_source(Settings& gathered, Settings source, Notices& notices) {
    const auto stronger = std::ssize(gathered);
    std::reverse(source.begin(), source.end());
    for (Setting& setting : source) {
        if (setting.name.size() + setting.value.size() > longest_setting) {
            help::Text text = help::render(
                "setting-too-long", {{"origin", setting.origin}, {"limit", longest_setting}});
            notices.error_if(!setting.is_optional, std::move(text));
            continue;
        }
        setting.name = canonical_name(setting.name);
        setting.value = std::string(trim(setting.value));
        setting.precedence = unsigned(stronger);
        const auto later = std::ranges::find(gathered.begin() + stronger, gathered.end(),
                                             setting.name, &Setting::name);
        if (later == gathered.end()) {
            gathered.push_back(std::move(setting));
        } else if (later->value != setting.value) {
            notices.warn(help::render("set-twice", {{"setting", setting.describe()},
                                                    {"later_value", later->typed_value},
                                                    {"later_origin", later->origin}}));
        }
    }
}

Settings::const_iterator strongest(const Settings& settings, std::string_view name) {
    return std::ranges::find(settings, name, &Setting::name);
}

// An include list replaces an exclude list from a weaker source, or the reverse. If both were
// written for ferry, both stay, and are reported as a conflict.
void let_filter_replace(Settings& settings, std::string_view stronger, std::string_view weaker) {
    const auto winner = strongest(settings, stronger);
    if (winner == settings.end() || winner->value.empty()) return;
    std::erase_if(settings, [&, stronger_one = *winner](const Setting& each) {
        return each.name == weaker && each.precedence > stronger_one.precedence &&
               (each.scope != Scope::ferry || stronger_one.scope != Scope::ferry);
    });
}

// Ferry listens on one port for both families, so the range for IPv6 serves if it is the only one.
void merge_port_ranges(Settings& settings, Notices& notices) {
    const auto is_port = [](const Setting& each, std::string_view family) {
        return each.name.ends_with(family) && (each.name.starts_with("btl_tcp_port_min_") ||
                                               each.name.starts_with("btl_tcp_port_range_"));
    };
    const bool has_v4 =
        std::ranges::any_of(settings, [&](const Setting& each) { return is_port(each, "_v4"); });
    for (Setting& setting : settings) {
        if (!is_port(setting, "_v6")) continue;
        const std::string twin = setting.name.substr(0, setting.name.size() - 1) + "4";
        const auto used = strongest(settings, twin);
        if (!has_v4) {
            setting.name = twin;
        } else if (used == settings.end() || used->value != setting.value) {
            notices.warn(help::render("one-port-range", {{"setting", setting.describe()}}));
        }
    }
    std::erase_if(settings, [&](const Setting& each) { return is_port(each, "_v6"); });
}

}  // namespace

Sources usual_sources(const ferry_options& options) {
    const auto has = [&](std::uint32_t flag) { return (options.flags & flag) != 0; };
    Sources sources{.given = {options.settings, options.setting_count},
                    .open_mpi_files = find_open_mpi_files(options),
                    .beside_open_mpi = has(FERRY_SHARES_LAUNCHER) && !has(FERRY_IN_OPEN_MPI)};
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry)
        sources.environment.emplace_back(*entry);
    if (const char* home = std::getenv("HOME"); home != nullptr && *home != '\0') {
        sources.files.push_back(std::filesystem::path(home) / ".ferry/mca-params.conf");
    }
    sources.files.push_back(std::filesystem::path(config::sysconfdir) / "ferry/mca-params.conf");
    return sources;
}

Settings gather_settings(const Sources& sources, Notices& notices) {
    const OpenMpiSources open_mpi(sources, notices);
    Settings gathered;
    const auto add = [&](Settings source) { add_source(gathered, std::move(source), notices); };
    add(given_settings(sources.given));
    for (const auto& each : open_mpi.above_ferrys_files) add(each.for_ferry);
    for (const auto& each : open_mpi.below_ferrys_files) add(each.for_ferry);
    add(variables(sources, "FERRY_MCA_", "origin-environment"));
    for (const auto& each : open_mpi.above_ferrys_files) add(each.own);
    for (const auto& file : sources.files) add(read_parameter_file(file, Syntax::ferry, notices));
    for (const auto& each : open_mpi.below_ferrys_files) add(each.own);

    // A stronger btl_tcp_if_exclude does not replace: it narrows the list, in select_nics.
    let_filter_replace(gathered, "btl_tcp_if_include", "btl_tcp_if_exclude");
    let_filter_replace(gathered, "btl_openib_if_include", "btl_openib_if_exclude");
    let_filter_replace(gathered, "btl_openib_if_exclude", "btl_openib_if_include");
    merge_port_ranges(gathered, notices);
    return gathered;
}

}  // namespace ferry::mca
