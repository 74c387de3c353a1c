#include "framework/mca/parameter_file.hpp"

#include <array>
#include <cerrno>
#include <cstdio>

#include "framework/base/strings.hpp"

namespace ferry::mca {
namespace {

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

// A file of Open MPI's may list all of its thousands of parameters, each with its help.
std::size_t size_limit(Syntax syntax) {
    return syntax == Syntax::ferry ? largest_parameter_file : 64 * largest_parameter_file;
}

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

std::optional<Setting> parse_line(std::string_view line, const help::Text& origin) {
    const std::size_t equals = line.find('=');
    if (equals == std::string_view::npos) return std::nullopt;
    const std::string_view name = trim(line.substr(0, equals));
    const auto value = parse_value(line.substr(equals + 1));
    if (name.empty() || name.find_first_of(" \t#") != std::string_view::npos || !value) {
        return std::nullopt;
    }
    return Setting(name, *value, origin);
}

// Ends at a blank that is outside quotes.
std::string_view take_word(std::string_view& line) {
    line = trim(line);
    std::size_t end = 0;
    for (; end < line.size() && line[end] != ' ' && line[end] != '\t'; ++end) {
        if (line[end] == '"' || line[end] == '\'')
            end = std::min(line.find(line[end], end + 1), line.size() - 1);
    }
    const std::string_view word = line.substr(0, end);
    line.remove_prefix(end);
    return word;
}

// Consumes the comments and mpirun options that may start a line of Open MPI's. Returns the rest.
std::string_view take_open_mpi_forms(std::string_view line, bool& in_comment,
                                     const help::Text& origin, std::vector<Setting>& settings) {
    for (;;) {
        if (in_comment) {
            const std::size_t end = line.find("*/");
            if (end == std::string_view::npos) return {};
            line.remove_prefix(end + 2);
        }
        line = trim(line);
        if (line.starts_with("//")) return {};
        in_comment = line.starts_with("/*");
        std::string_view rest = line;
        const std::string_view option = take_word(rest);
        if (in_comment) {
            rest = line.substr(2);
        } else if (option == "--mca" || option == "-mca") {
            const std::string_view name = take_word(rest);
            const std::string_view value = take_word(rest);
            if (value.empty()) return line;
            settings.emplace_back(name, parse_value(value).value_or(value), origin);
        } else if (option == "-x" || option == "--x") {
            take_word(rest);  // The launcher puts it into the environment.
        } else {
            return line;
        }
        line = rest;
    }
}

}  // namespace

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

std::vector<Setting> parse_parameter_file(std::string_view text, std::string_view path,
                                          Syntax syntax, Notices& notices) {
    const auto report = [&](help::Text fault) {
        notices.error_if(syntax == Syntax::ferry, std::move(fault));
    };
    if (text.size() > size_limit(syntax)) {
        report(help::render("file-too-large", {{"path", path}, {"limit", size_limit(syntax)}}));
        return {};
    }
    if (text.find('\0') != std::string_view::npos) {
        report(help::render("file-not-text", {{"path", path}}));
        return {};
    }
    std::vector<Setting> settings;
    bool in_comment = false;
    for (int number = 1; !text.empty(); ++number) {
        std::string_view line = take_line(text);
        // In a file made by joining two, a later line may have a byte order mark too.
        while (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
        if (!in_comment && is_blank_or_comment(line)) continue;
        const help::Text origin = help::render("origin-file", {{"path", path}, {"line", number}});
        if (syntax == Syntax::open_mpi)
            line = take_open_mpi_forms(line, in_comment, origin, settings);
        if (is_blank_or_comment(line)) continue;
        if (auto setting = parse_line(line, origin)) {
            settings.push_back(std::move(*setting));
        } else if (syntax == Syntax::ferry || line.find("btl_") != std::string_view::npos) {
            report(help::render("unreadable-line", {{"origin", origin}, {"line", line}}));
            // Stop at the first bad line, since this may not be a parameter file at all.
            if (syntax == Syntax::ferry) break;
        }
    }
    return settings;
}

std::vector<Setting> read_parameter_file(const std::filesystem::path& path, Syntax syntax,
                                         Notices& notices) {
    std::error_code unreachable;  // Another user's home, say, which sets nothing for this one.
    if (!std::filesystem::exists(path, unreachable)) return {};

    const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
    std::string text;
    std::array<char, 4096> block{};
    for (std::size_t got = block.size();
         file && got == block.size() && text.size() <= size_limit(syntax);) {
        got = std::fread(block.data(), 1, block.size(), file.get());
        text.append(block.data(), got);
    }
    if (!file || std::ferror(file.get()) != 0) {
        const std::string error = std::generic_category().message(errno);
        notices.error_if(
            syntax == Syntax::ferry,
            help::render("file-unreadable", {{"path", path.native()}, {"error", error}}));
        return {};
    }
    return parse_parameter_file(text, path.native(), syntax, notices);
}

}  // namespace ferry::mca
