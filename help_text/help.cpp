#include "help_text/help.hpp"

#include <fmt/args.h>
#include <fmt/format.h>

#include <stdexcept>

#include "help_text/catalogues.hpp"

namespace ferry::help {
namespace {

constexpr std::size_t longest_argument = 400;

// An entry runs from its "[topic]" line to the next topic or comment, less trailing blank lines.
std::string_view entry(std::string_view topic) {
    const std::string heading = fmt::format("\n[{}]\n", topic);
    const std::size_t found = catalogues.find(heading);
    if (found == std::string_view::npos) throw std::logic_error("no help text for" + heading);
    std::string_view text = catalogues.substr(found + heading.size());
    text = text.substr(0, std::min(text.find("\n["), text.find("\n#")));
    return text.substr(0, text.find_last_not_of('\n') + 1);
}

std::string respell_for_open_mpi(std::string_view text) {
    constexpr std::string_view in_names =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
    std::string respelt;
    while (!text.empty()) {
        const std::string_view word =
            text.substr(0, std::max<std::size_t>(text.find_first_not_of(in_names), 1));
        text.remove_prefix(word.size());
        if (word == "btl") {
            respelt += "btl_ferry_components";
        } else if (word.starts_with("btl_") || word == "mca_base_component_path") {
            respelt.append("btl_ferry_").append(word.substr(word.starts_with("btl_") ? 4 : 0));
        } else {
            respelt += word;
        }
    }
    return respelt;
}

std::string fill(std::string_view form, std::initializer_list<Argument> arguments,
                 Spelling spelling) {
    fmt::dynamic_format_arg_store<fmt::format_context> store;
    for (const Argument& argument : arguments) {
        store.push_back(fmt::arg(argument.name, argument.value.str(spelling)));
    }
    std::string filled = fmt::vformat(form, store);
    // An empty argument at the end, such as a suggestion that could not be made, leaves no trace.
    filled.erase(filled.find_last_not_of(" \n") + 1);
    return filled;
}

}  // namespace

// Only printable ASCII passes, so that a look-alike, such as a curly quote, shows for what it is.
Text Text::escape(std::string_view outside) {
    Text safe;
    for (const char character : outside.substr(0, longest_argument)) {
        if (character >= ' ' && character <= '~') {
            safe.text_ += character;
        } else {
            safe.text_ += fmt::format("\\x{:02x}", static_cast<unsigned char>(character));
        }
    }
    if (outside.size() > longest_argument) safe.text_ += "...";
    safe.in_open_mpi_ = safe.text_;
    return safe;
}

Text Text::parameter(std::string_view name) {
    Text named = escape(name);
    named.in_open_mpi_ = respell_for_open_mpi(named.text_);
    return named;
}

Text Text::join(const std::vector<Text>& parts, std::string_view separator) {
    Text joined;
    for (const Text& part : parts) {
        const std::string_view between = joined.empty() || part.empty() ? "" : separator;
        joined.text_.append(between).append(part.text_);
        joined.in_open_mpi_.append(between).append(part.in_open_mpi_);
    }
    return joined;
}

Text render(std::string_view topic, std::initializer_list<Argument> arguments) {
    const std::string_view form = entry(topic);
    Text rendered;
    rendered.text_ = fill(form, arguments, Spelling::plain);
    rendered.in_open_mpi_ = fill(respell_for_open_mpi(form), arguments, Spelling::open_mpi);
    return rendered;
}

}  // namespace ferry::help
