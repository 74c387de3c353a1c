// Reads the lines of event logs.
#pragma once

#include <cstdint>
#include <istream>
#include <optional>
#include <string>
#include <vector>

namespace ferry::report {

/// One line, with the fields that the report uses. Text that is not known is empty.
struct Entry {
    double time;  ///< In seconds since 1970.
    std::string event;
    std::string job;
    std::uint64_t rank;
    std::string host;
    std::optional<std::uint64_t> peer;
    std::string peer_host;
    std::string interface;
    std::string address;
    std::string peer_address;
    std::string cause;
    bool has_no_carrier;
    bool is_stall;
    double seconds;
    std::uint64_t count;
};

struct Entries {
    /// Adds the stream's lines.
    void read(std::istream& log);

    std::vector<Entry> list;
    std::size_t cut_short = 0;
    std::size_t foreign = 0;  ///< Not ferry's, or of a later version of its format.
};

/// Such as 2027-01-02T17:30:00Z.
std::string utc_text(double time);

}  // namespace ferry::report
