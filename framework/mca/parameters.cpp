#include "framework/mca/parameters.hpp"

#include <charconv>

namespace ferry::mca {
namespace {

using Type = Parameter::Type;

constexpr double min_seconds = 0.01;
constexpr double max_seconds = 1'000'000;

template <typename Number>
std::optional<double> parse_number(std::string_view text, double least, double most) {
    if (text.starts_with('+')) text.remove_prefix(1);
    Number number{};
    const auto [end, error] = [&] {
        if constexpr (std::integral<Number>) {  // A partition key is always written so.
            if (text.starts_with("0x"))
                return std::from_chars(text.begin() + 2, text.end(), number, 16);
        }
        return std::from_chars(text.begin(), text.end(), number);
    }();
    const auto value = static_cast<double>(number);
    if (error != std::errc() || end != text.end() || !(value >= least && value <= most)) return {};
    return value;
}

// The number that `text` stands for (0 where the type has none), if the parameter allows it.
std::optional<double> parse(const Parameter& parameter, std::string_view text) {
    switch (parameter.type) {
        case Type::boolean:
            if (contains({"1", "true", "yes", "on", "enabled"}, text)) return 1;
            if (contains({"0", "false", "no", "off", "disabled"}, text)) return 0;
            break;
        case Type::integer:
            return parse_number<std::int64_t>(text, double(parameter.least),
                                              double(parameter.most));
        case Type::seconds:
            if (text.ends_with('s')) text = trim(text.substr(0, text.size() - 1));
            return parse_number<double>(text, min_seconds, max_seconds);
        case Type::choice:
            if (contains(split_list(parameter.choices), text)) return 0;
            break;
        case Type::text: return 0;
    }
    return std::nullopt;
}

help::Text allowed_values(const Parameter& parameter) {
    switch (parameter.type) {
        case Type::boolean: return help::render("allowed-boolean");
        case Type::integer:
            return help::render("allowed-integer",
                                {{"least", parameter.least}, {"most", parameter.most}});
        case Type::seconds: return help::render("allowed-seconds");
        case Type::choice:
            return help::render("allowed-choice",
                                {{"choices", listing(split_list(parameter.choices))}});
        case Type::text: break;
    }
    return help::render("allowed-text");
}

// Returns "tcp" for btl_tcp_links.
std::string_view component_of(std::string_view name) {
    if (!name.starts_with("btl_")) return {};
    return name.substr(4, name.find('_', 4) - 4);
}

}  // namespace

void Parameters::declare(const Parameter& parameter, Notices& notices) {
    const auto [place, is_new] = entries_.try_emplace(std::string(parameter.name));
    if (!is_new) return;
    Entry& entry = place->second;
    entry = {.default_value = std::string(parameter.default_value),
             .help = std::string(parameter.help),
             .allowed = allowed_values(parameter),
             .value = std::string(parameter.default_value),
             .number = parse(parameter, parameter.default_value).value_or(0),
             .origin = help::render("origin-default")};

    for (const Setting& setting : undeclared_) {
        if (setting.name != parameter.name) continue;
        std::string value =
            parameter.type == Type::text ? setting.value : lower_case(setting.value);
        if (const auto number = parse(parameter, value)) {
            entry.value =
                parameter.type == Type::boolean ? std::to_string(int(*number)) : std::move(value);
            entry.number = *number;
            entry.origin = setting.origin;
            entry.setting = setting;
            break;
        }
        notices.error_if(
            !setting.is_optional,
            help::render(setting.is_optional ? "value-skipped" : "bad-value",
                         {{"setting", setting.describe()}, {"allowed", entry.allowed}}));
        if (!setting.is_optional) break;
    }
    std::erase_if(undeclared_, [&](const Setting& each) { return each.name == parameter.name; });
}

void Parameters::report_undeclared(Notices& notices) const {
    for (const Setting& setting : undeclared_) {
        const std::string* meant = meant_by(setting.name);
        if (meant == nullptr && setting.scope != Scope::ferry) continue;
        const help::Text hint =
            meant == nullptr
                ? help::Text()
                : help::render("did-you-mean", {{"name", help::Text::parameter(*meant)}});
        notices.warn(help::render(
            "unknown-parameter",
            {{"name", setting.typed_name}, {"origin", setting.origin}, {"suggestion", hint}}));
    }
}

void Parameters::report_unsupported(const std::vector<std::string>& components,
                                    Notices& notices) const {
    for (const Setting& setting : undeclared_) {
        if (setting.scope == Scope::ferry || meant_by(setting.name) != nullptr) continue;
        // These switch off warnings that only Open MPI's BTLs give. Debian's file has one.
        if (setting.name.find("_warn_") != std::string::npos) continue;
        const std::string_view component = component_of(setting.name);
        if (setting.scope == Scope::open_mpi_job || component == "base" ||
            contains(components, component))
            notices.warn(help::render("unsupported-setting", {{"setting", setting.describe()}}));
    }
}

// The mistake may be a missing component, as in btl_if_include. Of two names that are equally near,
// the later is taken, which is tcp's.
const std::string* Parameters::meant_by(std::string_view name) const {
    const std::string* meant = nullptr;
    std::size_t least = max_typo_distance(name);
    for (const auto& [known, entry] : entries_) {
        std::string shortened = known;
        if (const std::size_t size = component_of(known).size()) shortened.erase(4, size + 1);
        const std::size_t distance =
            std::min(edit_distance(name, known), edit_distance(name, shortened));
        if (distance > least) continue;
        least = distance;
        meant = &known;
    }
    return meant;
}

help::Text Parameters::describe(std::string_view name) const {
    const Entry& found = entry(name);
    if (found.setting) return found.setting->describe();
    return help::render(
        "setting",
        {{"name", help::Text::parameter(name)}, {"value", found.value}, {"origin", found.origin}});
}

const Parameters::Entry& Parameters::entry(std::string_view name) const {
    return entries_.at(std::string(name));
}

}  // namespace ferry::mca
