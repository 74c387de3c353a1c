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
    return safe;
}

Text Text::join(const std::vector<Text>& parts, std::string_view separator) {
    Text joined;
    for (const Text& part : parts) {
        if (!joined.empty() && !part.empty()) joined.text_ += separator;
        joined.text_ += part.text_;
    }
    return joined;
}

Text render(std::string_view topic, std::initializer_list<Argument> arguments) {
    fmt::dynamic_format_arg_store<fmt::format_context> store;
    for (const Argument& argument : arguments) {
        store.push_back(fmt::arg(argument.name, argument.value.str()));
    }
    Text rendered;
    rendered.text_ = fmt::vformat(entry(topic), store);
    // An empty argument at the end, such as a suggestion that could not be made, leaves no trace.
    rendered.text_.erase(rendered.text_.find_last_not_of(" \n") + 1);
    return rendered;
}

}  // namespace ferry::help
