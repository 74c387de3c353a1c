#include "framework/mca/components.hpp"

#include <algorithm>

#include "framework/base/strings.hpp"
#include "framework/mca/framework_parameters.hpp"

namespace ferry::mca {
namespace {

constexpr Parameter selection_parameter{
    "btl", Parameter::Type::text, "",
    "The components to use, such as tcp,self, or to leave out, such as ^sm. Empty for all."};

/// The parsed value of `btl`: a list of components to include or, after ^, to exclude.
struct Selection {
    explicit Selection(std::string_view value) : excludes(value.starts_with('^')) {
        for (std::string& name : split_list(lower_case(value))) {
            if (excludes && name.starts_with('^')) name.erase(0, 1);
            if (name == "vader") name = "sm";
            if (!name.empty()) names.push_back(std::move(name));
        }
    }

    [[nodiscard]] bool demands(std::string_view name) const {
        return !excludes && contains(names, name);
    }
    [[nodiscard]] bool allows(std::string_view name) const {
        return names.empty() || contains(names, name) != excludes;
    }

    bool excludes;
    std::vector<std::string> names;
};

// Declares btl_<component>_<suffix>, which every component has, and returns its value.
std::int64_t declare_integer(const PluginFile& file, Parameter parameter, std::int64_t usual,
                             Parameters& parameters, Notices& notices) {
    const std::string name = "btl_" + file.name + "_" + std::string(parameter.name);
    const std::string default_value = std::to_string(usual);
    parameter.name = name;
    parameter.default_value = default_value;
    parameters.declare(parameter, notices);
    return parameters.integer(name);
}

void open(Candidate& candidate, const Parameters& parameters, const Machine& machine) {
    auto component = candidate.file.plugin->make();
    if (!component) throw std::bad_alloc();
    if (const char* reason = component->open(parameters, machine)) {
        candidate.unused_because = help::render("component-declined", {{"reason", reason}});
        candidate.has_idle_port = component->has_active_port();
    } else {
        candidate.component = std::move(component);
    }
}

// Warns of the settings that have no effect because their component has declined to open.
void report_idle_settings(const Candidate& candidate, const Parameters& parameters,
                          Notices& notices) {
    for (const Parameter& parameter : candidate.file.plugin->parameters) {
        const Parameters::Entry& entry = parameters.entry(parameter.name);
        if (!entry.setting || entry.value == parameter.default_value) continue;
        // Open MPI's files serve the hosts that lack the hardware too.
        if (entry.setting->scope == Scope::open_mpi_site) continue;
        notices.warn(help::render("setting-of-unused-component",
                                  {{"setting", parameters.describe(parameter.name)},
                                   {"name", candidate.name()},
                                   {"reason", candidate.unused_because}}));
    }
}

void check_names(const Selection& selection, const std::vector<Candidate>& candidates,
                 const help::Text& setting, Notices& notices) {
    // Launch scripts exclude these BTLs of Open MPI's, so excluding one is no mistake.
    const std::vector<std::string> foreign{"openib", "uct",      "ofi",  "usnic",
                                           "smcuda", "portals4", "ugni", "ferry"};
    std::vector<std::string> found;
    found.reserve(candidates.size());
    for (const Candidate& candidate : candidates) found.push_back(candidate.name());

    for (const std::string& name : selection.names) {
        if (name.starts_with('^')) {
            notices.error(help::render("mixed-selection", {{"setting", setting}}));
        } else if (!contains(found, name) && !(selection.excludes && contains(foreign, name))) {
            help::Text text =
                help::render("unknown-component", {{"name", name},
                                                   {"setting", setting},
                                                   {"found", listing(found)},
                                                   {"suggestion", suggestion(name, found)}});
            notices.error_if(!selection.excludes, std::move(text));
        }
    }
}

}  // namespace

Components::Components(Parameters& parameters, const Machine& machine, Notices& notices) {
    const std::string installed = installed_plugin_folder();
    parameters.declare(selection_parameter, notices);
    parameters.declare({"mca_base_component_path", Parameter::Type::text, installed,
                        "The folders to search for plugins, separated by colons."},
                       notices);
    const Selection selection(parameters.text("btl"));
    const help::Text setting = parameters.describe("btl");

    for (PluginFile& file : load_plugins(parameters.text("mca_base_component_path"))) {
        Candidate& candidate = candidates_.emplace_back(Candidate{std::move(file)});
        if (candidate.file.plugin == nullptr) {
            candidate.unused_because = candidate.file.fault;
            continue;
        }
        const Plugin& plugin = *candidate.file.plugin;
        candidate.priority = int(declare_integer(candidate.file, priority_parameter,
                                                 plugin.priority, parameters, notices));
        if (plugin.reach != Reach::process) {
            candidate.eager_limit =
                std::size_t(declare_integer(candidate.file, eager_limit_parameter,
                                            std::int64_t(plugin.eager_limit), parameters, notices));
        }
        for (const Parameter& parameter : plugin.parameters) parameters.declare(parameter, notices);
        if (selection.allows(candidate.name())) {
            open(candidate, parameters, machine);
        } else {
            candidate.unused_because = help::render("component-deselected", {{"setting", setting}});
        }
    }
    std::stable_sort(
        candidates_.begin(), candidates_.end(),
        [](const Candidate& a, const Candidate& b) { return a.priority > b.priority; });

    for (const Candidate& candidate : candidates_) {
        if (candidate.component) in_use_.push_back(&candidate);
    }
    for (const Candidate& candidate : candidates_) {
        if (candidate.component || !selection.allows(candidate.name())) continue;
        if (selection.demands(candidate.name()) && !contains(names_in_use(), candidate.name())) {
            notices.error(help::render("demanded-component-unusable",
                                       {{"name", candidate.name()},
                                        {"setting", setting},
                                        {"path", candidate.file.path.native()},
                                        {"reason", candidate.unused_because}}));
        } else if (candidate.file.plugin == nullptr) {
            notices.warn(help::render("plugin-skipped", {{"path", candidate.file.path.native()},
                                                         {"reason", candidate.unused_because}}));
        } else {
            report_idle_settings(candidate, parameters, notices);
        }
    }
    if (!candidates_.empty()) check_names(selection, candidates_, setting, notices);
    if (in_use_.empty() && notices.status() == FERRY_DONE) {
        notices.error(help::render(
            "no-components",
            {{"selection", setting}, {"path", parameters.describe("mca_base_component_path")}}));
    }
}

std::vector<std::string> Components::names_in_use() const {
    std::vector<std::string> names(in_use_.size());
    std::ranges::transform(in_use_, names.begin(), &Candidate::name);
    return names;
}

const Candidate* Components::with_fabric() const noexcept {
    const auto found = std::ranges::find_if(
        in_use_, [](const Candidate* each) { return each->component->fabric() != nullptr; });
    return found == in_use_.end() ? nullptr : *found;
}

const Candidate* Components::best(Reach reach) const noexcept {
    const auto found = std::ranges::find(in_use_, reach, &Candidate::reach);
    return found == in_use_.end() ? nullptr : *found;
}

}  // namespace ferry::mca
