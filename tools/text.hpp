// Showing text that has come from outside.
#pragma once

#include <nlohmann/json.hpp>

namespace ferry::tools {

using Json = nlohmann::ordered_json;

inline std::string dump(const Json& value, int indent = -1) {
    return value.dump(indent, ' ', true, Json::error_handler_t::replace);
}

/// A string with JSON's escapes and without its quotes, so that no terminal acts on it.
inline std::string printable(const Json& text) {
    const std::string quoted = dump(text);
    return quoted.substr(1, quoted.size() - 2);
}

}  // namespace ferry::tools
