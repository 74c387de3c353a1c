// Reads mca-params.conf: lines of `name = value`, however an editor has saved them.
#pragma once

#include <optional>

#include "framework/mca/sources.hpp"

namespace ferry::mca {

inline constexpr std::size_t largest_parameter_file = std::size_t{64} * 1024;

/// Open MPI's syntax also has C comments and `--mca name value`. Open MPI runs a job whatever its
/// files hold, so an error in one of those is only a warning.
enum class Syntax : std::uint8_t { ferry, open_mpi };

/// What follows the `=`, without its quotes and its comment. Nothing if a quote is left open.
std::optional<std::string_view> parse_value(std::string_view text);

std::vector<Setting> parse_parameter_file(std::string_view text, std::string_view path,
                                          Syntax syntax, Notices& notices);

/// A file that does not exist sets nothing.
std::vector<Setting> read_parameter_file(const std::filesystem::path& path, Syntax syntax,
                                         Notices& notices);

}  // namespace ferry::mca
