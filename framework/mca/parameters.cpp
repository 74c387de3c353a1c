#include "framework/mca/parameters.hpp"

#include <charconv>
#include <optional>

#include "framework/mca/words.hpp"

namespace ferry::mca {
namespace {

using Type = Parameter::Type;

constexpr double fewest_seconds = 0.01;
constexpr double most_seconds = 1'000'000;

template <typename Number>
std::optional<double> parse_number(std::string_view text, double least, double most) {
    if (text.starts_with('+')) text.remove_prefix(1);
    Number number{};
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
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
            return parse_number<double>(text, fewest_seconds, most_seconds);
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

help::Text describe_setting(std::string_view name, std::string_view value,
                            const help::Text& origin) {
    return help::render("setting", {{"name", name}, {"value", value}, {"origin", origin}});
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

    const auto setting =
        std::find_if(undeclared_.begin(), undeclared_.end(),
                     [&](const Setting& each) { return each.name == parameter.name; });
    if (setting == undeclared_.end()) return;
    std::string value = parameter.type == Type::text ? setting->value : lower_case(setting->value);
    if (const auto number = parse(parameter, value)) {
        entry.value =
            parameter.type == Type::boolean ? std::to_string(int(*number)) : std::move(value);
        entry.number = *number;
        entry.origin = setting->origin;
    } else {
        notices.refuse(help::render(
            "bad-value",
            {{"setting", describe_setting(setting->name, setting->value, setting->origin)},
             {"allowed", entry.allowed}}));
    }
    undeclared_.erase(setting);
}

void Parameters::report_undeclared(Notices& notices) const {
    std::vector<std::string> names;
    for (const auto& [name, entry] : entries_) names.push_back(name);
    for (const Setting& setting : undeclared_) {
        notices.warn(
            help::render("unknown-parameter", {{"name", setting.name},
                                               {"origin", setting.origin},
                                               {"suggestion", suggestion(setting.name, names)}}));
    }
}

bool Parameters::boolean(std::string_view name) const {
    return entry(name).number != 0;
}

std::int64_t Parameters::integer(std::string_view name) const {
    return static_cast<std::int64_t>(entry(name).number);
}

std::chrono::duration<double> Parameters::seconds(std::string_view name) const {
    return std::chrono::duration<double>(entry(name).number);
}

std::string_view Parameters::text(std::string_view name) const {
    return entry(name).value;
}

help::Text Parameters::describe(std::string_view name) const {
    return describe_setting(name, entry(name).value, entry(name).origin);
}

const Parameters::Entry& Parameters::entry(std::string_view name) const {
    return entries_.at(std::string(name));
}

}  // namespace ferry::mca
