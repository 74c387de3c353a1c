#include "framework/mca/settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "framework/config.hpp"
#include "framework/mca/parameter_file.hpp"
#include "framework/mca/words.hpp"

namespace ferry::mca {
namespace {

constexpr std::size_t longest_setting = 4096;

std::string canonical_name(std::string_view typed) {
    std::string name = lower_case(trim(typed));
    constexpr std::string_view vader = "btl_vader_";
    return name.starts_with(vader) ? name.replace(0, vader.size(), "btl_sm_") : name;
}

std::vector<Setting> given_settings(std::span<const ferry_setting> given) {
    std::vector<Setting> settings;
    for (const ferry_setting& each : given) {
        settings.push_back({each.name, each.value,
                            each.origin == nullptr ? help::render("origin-given")
                                                   : help::Text::escape(each.origin)});
    }
    return settings;
}

std::vector<Setting> variables(const Sources& sources, std::string_view prefix,
                               std::string_view name_prefix, std::string_view origin) {
    std::vector<Setting> settings;
    for (const std::string_view entry : sources.environment) {
        const std::size_t equals = entry.find('=');
        if (!entry.starts_with(prefix) || equals == std::string_view::npos) continue;
        const std::string_view variable = entry.substr(0, equals);
        const std::string_view name = variable.substr(prefix.size());
        if (!name.starts_with(name_prefix)) continue;
        settings.push_back({std::string(name), std::string(entry.substr(equals + 1)),
                            help::render(origin, {{"variable", variable}})});
    }
    return settings;
}

// Within one source the last setting of a name wins, and an earlier, different one is a slip.
void add_source(std::vector<Setting>& gathered, std::vector<Setting> source, Notices& notices) {
    const std::size_t stronger = gathered.size();
    std::reverse(source.begin(), source.end());
    for (Setting& setting : source) {
        if (setting.name.size() + setting.value.size() > longest_setting) {
            notices.refuse(help::render("setting-too-long",
                                        {{"origin", setting.origin}, {"limit", longest_setting}}));
            continue;
        }
        setting.name = canonical_name(setting.name);
        setting.value = std::string(trim(setting.value));
        const auto same_name = [&](const Setting& other) { return other.name == setting.name; };
        const auto winner = std::find_if(gathered.begin(), gathered.end(), same_name);
        if (winner == gathered.end()) {
            gathered.push_back(std::move(setting));
        } else if (winner >= gathered.begin() + std::ptrdiff_t(stronger) &&
                   winner->value != setting.value) {
            notices.warn(help::render("set-twice", {{"name", setting.name},
                                                    {"value", setting.value},
                                                    {"origin", setting.origin},
                                                    {"later_value", winner->value},
                                                    {"later_origin", winner->origin}}));
        }
    }
}

}  // namespace

Sources usual_sources(const ferry_options& options) {
    Sources sources{.given = {options.settings, options.setting_count}};
    const bool shares_launcher = (options.flags & FERRY_SHARES_LAUNCHER) != 0;
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
        if (shares_launcher && std::string_view(*entry).starts_with("OMPI_MCA_")) continue;
        sources.environment.emplace_back(*entry);
    }
    if (const char* home = std::getenv("HOME"); home != nullptr && *home != '\0') {
        sources.files.push_back(std::filesystem::path(home) / ".ferry/mca-params.conf");
    }
    sources.files.push_back(std::filesystem::path(config::sysconfdir) / "ferry/mca-params.conf");
    return sources;
}

std::vector<Setting> gather_settings(const Sources& sources, Notices& notices) {
    std::vector<Setting> gathered;
    add_source(gathered, given_settings(sources.given), notices);
    add_source(gathered, variables(sources, "FERRY_MCA_", "", "origin-environment"), notices);
    add_source(gathered, variables(sources, "OMPI_MCA_", "btl", "origin-launcher"), notices);
    for (const std::filesystem::path& file : sources.files) {
        add_source(gathered, read_parameter_file(file, notices), notices);
    }
    return gathered;
}

}  // namespace ferry::mca
