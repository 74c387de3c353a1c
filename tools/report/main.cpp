// ferry-report: reads the event logs of any number of jobs, and says which links and hosts fail.
#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>

#include "../command_line.hpp"
#include "../text.hpp"
#include "output.hpp"

namespace ferry::report {
namespace {

namespace fs = std::filesystem;

// Returns false if anything could not be read. The rest still is.
bool read(const fs::path& path, Entries& entries) {
    if (path == "-") return entries.read(std::cin), true;
    std::error_code error;
    bool has_read_all = true;
    if (fs::is_directory(path, error)) {
        for (fs::directory_iterator each(path, error), end; !error && each != end;
             each.increment(error)) {
            std::error_code gone;
            if (each->is_regular_file(gone) ||
                (each->is_directory(gone) && !each->is_symlink(gone)))
                has_read_all &= read(*each, entries);
        }
    } else if (std::ifstream log(path); log) {
        entries.read(log);
    } else {
        error = {errno, std::generic_category()};
    }
    if (error)
        fmt::print(stderr, "ferry-report: {}: {}\n", tools::printable(path.native()),
                   error.message());
    return has_read_all && !error;
}

}  // namespace
}  // namespace ferry::report

int main(int argc, char** argv) {
    using namespace ferry::report;
    std::vector<std::string> paths;
    bool json = false;
    int top = 20;
    std::string timeline = "auto";
    ferry::tools::CommandLine command_line(
        "ferry-report", "Says which links and hosts fail, from the logs that btl_base_log names.");
    command_line.paths("LOG", paths, "A log, a folder of logs, or - for standard input");
    command_line.flag("--json", json, "Print JSON, with every link and host");
    command_line.number("--top", top, 1, 1'000'000, "How many links and hosts to show");
    command_line.choice("--timeline", timeline, {"auto", "always", "never"},
                        "When to draw a timeline");
    return command_line.run(argc, argv, [&] {
        std::ios::sync_with_stdio(false);
        Entries entries;
        bool has_read_all = true;
        for (const std::string& path : paths) has_read_all &= read(path, entries);
        const Summary summary(entries.list);
        const bool draws = timeline == "auto" ? isatty(STDOUT_FILENO) != 0 : timeline == "always";
        fmt::print("{}", json ? json_report(entries, summary)
                              : text_report(entries, summary, std::size_t(top), draws));
        return has_read_all ? 0 : 1;
    });
}
