// Reads mca-params.conf: lines of `name = value`, however an editor has saved them.
#pragma once

#include "framework/mca/settings.hpp"

namespace ferry::mca {

inline constexpr std::size_t largest_parameter_file = std::size_t{64} * 1024;

std::vector<Setting> parse_parameter_file(std::string_view text, std::string_view path,
                                          Notices& notices);

/// A file that does not exist sets nothing.
std::vector<Setting> read_parameter_file(const std::filesystem::path& path, Notices& notices);

}  // namespace ferry::mca
