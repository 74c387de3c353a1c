#include "entries.hpp"

#include <fmt/chrono.h>

#include <ctime>
#include <limits>

#include "../text.hpp"

namespace ferry::report {
namespace {

using tools::Json;

constexpr int format_version = 1;
// Ferry's lines have a few hundred bytes, so a longer one is skipped without being held.
constexpr std::size_t longest_line = 65'536;
constexpr double longest_fault = 1e9;
constexpr std::uint64_t highest_count = 1'000'000'000;
constexpr std::string_view start_of_line = R"({"version")";

std::optional<double> parse_time(const std::string& text) {
    std::tm fields{};
    const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &fields);
    if (rest == nullptr || !text.ends_with('Z')) return std::nullopt;
    const double fraction = *rest == '.' ? std::strtod(rest, nullptr) : 0;
    return fraction < 1 ? std::optional(double(timegm(&fields)) + fraction) : std::nullopt;
}

// A field that is missing counts as null. Throws Json::exception for one of the wrong type.
template <typename Value>
std::optional<Value> field(const Json& line, const char* name) {
    const auto found = line.find(name);
    return found == line.end() || found->is_null() ? std::nullopt
                                                   : std::optional(found->get<Value>());
}

std::optional<Entry> entry_of(const Json& line) try {
    const auto text = [&](const char* name) { return field<std::string>(line, name).value_or(""); };
    const std::optional<double> time = parse_time(text("time"));
    const double seconds = field<double>(line, "seconds").value_or(0);
    const std::uint64_t count = field<std::uint64_t>(line, "count").value_or(1);
    if (field<int>(line, "version") != format_version || !time || text("event").empty() ||
        text("host").empty() || seconds < 0 || seconds > longest_fault || count > highest_count)
        return std::nullopt;
    return Entry{*time,
                 text("event"),
                 text("batch_job").empty() ? text("job") : text("batch_job"),
                 field<std::uint64_t>(line, "rank").value_or(0),
                 text("host"),
                 field<std::uint64_t>(line, "peer"),
                 text("peer_host"),
                 text("interface"),
                 text("address"),
                 text("peer_address"),
                 text("cause"),
                 field<bool>(line, "carrier") == false,
                 field<bool>(line, "stalled").value_or(false),
                 seconds,
                 count};
} catch (const Json::exception&) {
    return std::nullopt;
}

}  // namespace

// Syslog puts its own words in front of a line, and an editor may put a byte order mark there.
void Entries::read(std::istream& log) {
    std::vector<char> buffer(longest_line);
    while (log.getline(buffer.data(), std::streamsize(buffer.size())).gcount() > 0) {
        if (log.fail() && !log.eof()) {
            log.clear();
            log.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
            ++foreign;
            continue;
        }
        const std::string_view line(buffer.data(), std::size_t(log.gcount()) - (log.eof() ? 0 : 1));
        if (line.find_first_not_of(" \t\r") == std::string_view::npos) continue;
        const std::string_view object = line.substr(std::min(line.find('{'), line.size()));
        const Json parsed = Json::parse(object, nullptr, false);
        if (const std::optional<Entry> entry =
                parsed.is_object() ? entry_of(parsed) : std::nullopt) {
            list.push_back(*entry);
        } else {
            const bool is_ours = !object.empty() && (object.starts_with(start_of_line) ||
                                                     start_of_line.starts_with(object));
            ++(parsed.is_discarded() && is_ours ? cut_short : foreign);
        }
    }
}

std::string utc_text(double time) {
    return fmt::format("{:%FT%TZ}", fmt::gmtime(std::time_t(time)));
}

}  // namespace ferry::report
