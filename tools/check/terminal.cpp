#include "terminal.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <utility>

#include "../text.hpp"

namespace ferry::checkup {
namespace {

std::string variable(const char* name) {
    const char* value = std::getenv(name);
    return value == nullptr ? "" : value;
}

std::string output_of(pid_t process) {
    std::error_code unreadable;
    return std::filesystem::read_symlink(fmt::format("/proc/{}/fd/1", process), unreadable);
}

pid_t parent_of(pid_t process) {
    std::ifstream status(fmt::format("/proc/{}/status", process));
    pid_t parent = 0;
    for (std::string word; status >> word && word != "PPid:";) {
    }
    status >> parent;
    return parent;
}

}  // namespace

// mpirun and prterun give every rank a terminal of their own making, wherever their own output
// goes. So the launcher is asked: it is the first ancestor whose output is not this one's.
bool ends_on_a_terminal() {
    if (!variable("NO_COLOR").empty() || variable("TERM") == "dumb") return false;
    if (variable("PMIX_RANK").empty()) return isatty(STDOUT_FILENO) != 0;
    pid_t launcher = getppid();
    while (launcher > 1 && output_of(launcher) == output_of(getpid()))
        launcher = parent_of(launcher);
    return output_of(launcher).starts_with("/dev/pts/") ||
           output_of(launcher).starts_with("/dev/tty");
}

// A launcher passes on whole lines only, so the bar ends its line and the next one moves up.
void ProgressBar::draw(double share, const std::string& step) {
    constexpr std::size_t width = 30;
    erase();
    fmt::print("[{:{}}] {}\n", std::string(std::size_t(share * width), '#'), width,
               tools::printable(step));
    std::fflush(stdout);
    is_drawn_ = true;
}

void ProgressBar::erase() {
    if (std::exchange(is_drawn_, false)) fmt::print("\x1b[A\x1b[2K");
}

}  // namespace ferry::checkup
