// Fitting lists and sentences onto a screen.
#pragma once

#include <string>
#include <vector>

namespace ferry::checkup {

inline constexpr std::size_t screen_width = 80;

/// "node[1-3,7], login", made safe to print, and cut short if it is long.
std::string abridge(std::vector<std::string> names);

/// Lines of at most the screen's width, where the words allow. Those after the first are indented
/// by `hang`. Each ends in a newline.
std::string wrap(const std::string& text, std::size_t indent, std::size_t hang);

/// In three characters: "940", "9.4" or ".94".
std::string short_figure(double value);

}  // namespace ferry::checkup
