#include "framework/mca/parameter_file.hpp"

#include <cerrno>
#include <cstdio>
#include <optional>

#include "framework/mca/words.hpp"

namespace ferry::mca {
namespace {

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

// Ends at LF, CRLF or CR.
std::string_view take_line(std::string_view& text) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(std::min<std::size_t>(text.starts_with("\r\n") ? 2 : 1, text.size()));
    return line;
}

bool is_blank_or_comment(std::string_view text) {
    text = trim(text);
    return text.empty() || text.starts_with('#');
}

// A '#' starts a comment unless it is within quotes.
std::optional<std::string_view> parse_value(std::string_view text) {
    using Quotes = std::pair<std::string_view, std::string_view>;
    text = trim(text);
    for (const auto& [open, close] : {Quotes{"\"", "\""}, Quotes{"'", "'"},
                                      Quotes{"\u201c", "\u201d"}, Quotes{"\u2018", "\u2019"}}) {
        if (!text.starts_with(open)) continue;
        const std::size_t end = text.find(close, open.size());
        if (end == std::string_view::npos) return std::nullopt;
        if (!is_blank_or_comment(text.substr(end + close.size()))) return std::nullopt;
        return text.substr(open.size(), end - open.size());
    }
    return trim(text.substr(0, text.find('#')));
}

std::optional<Setting> parse_line(std::string_view line, const help::Text& origin) {
    const std::size_t equals = line.find('=');
    if (equals == std::string_view::npos) return std::nullopt;
    const std::string_view name = trim(line.substr(0, equals));
    const auto value = parse_value(line.substr(equals + 1));
    if (name.empty() || name.find_first_of(" \t#") != std::string_view::npos || !value) {
        return std::nullopt;
    }
    return Setting{std::string(name), std::string(*value), origin};
}

}  // namespace

std::vector<Setting> parse_parameter_file(std::string_view text, std::string_view path,
                                          Notices& notices) {
    if (text.size() > largest_parameter_file) {
        notices.refuse(
            help::render("file-too-large", {{"path", path}, {"limit", largest_parameter_file}}));
        return {};
    }
    if (text.find('\0') != std::string_view::npos) {
        notices.refuse(help::render("file-not-text", {{"path", path}}));
        return {};
    }
    std::vector<Setting> settings;
    for (int number = 1; !text.empty(); ++number) {
        std::string_view line = take_line(text);
        // Not only the first line has one, in a file made by joining two.
        while (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
        if (is_blank_or_comment(line)) continue;
        const help::Text origin = help::render("origin-file", {{"path", path}, {"line", number}});
        auto setting = parse_line(line, origin);
        if (!setting) {
            notices.refuse(help::render("unreadable-line", {{"origin", origin}, {"line", line}}));
            break;  // The file may be something else altogether, and every line as bad.
        }
        settings.push_back(std::move(*setting));
    }
    return settings;
}

std::vector<Setting> read_parameter_file(const std::filesystem::path& path, Notices& notices) {
    std::error_code unreachable;  // Another user's home, say, which sets nothing for this one.
    if (!std::filesystem::exists(path, unreachable)) return {};

    const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
    std::string text(largest_parameter_file + 1, '\0');
    if (file) text.resize(std::fread(text.data(), 1, text.size(), file.get()));
    if (!file || std::ferror(file.get()) != 0) {
        const std::string error = std::generic_category().message(errno);
        notices.refuse(
            help::render("file-unreadable", {{"path", path.native()}, {"error", error}}));
        return {};
    }
    return parse_parameter_file(text, path.native(), notices);
}

}  // namespace ferry::mca
