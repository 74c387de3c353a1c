// The terminal at the far end of the launcher, if there is one.
#pragma once

#include <string>

namespace ferry::checkup {

/// Whether standard output ends on a terminal that wants colour, as far as this host can tell.
bool ends_on_a_terminal();

/// A line that is drawn over and over, and is gone in the end.
class ProgressBar {
public:
    void draw(double share, const std::string& step);
    void erase();

private:
    bool is_drawn_ = false;
};

}  // namespace ferry::checkup
