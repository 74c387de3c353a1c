// ferry-check: tries every component and address between the hosts of a job, and says what fails
// and why. Rank 0 reports.
#include <fmt/format.h>

#include <future>

#include "../command_line.hpp"
#include "examination.hpp"
#include "report.hpp"
#include "terminal.hpp"

namespace ferry::checkup {
namespace {

using namespace std::chrono_literals;

struct Wishes {
    bool json = false;
    bool strict = false;
    int deadline = 60;
    std::string color = "auto";
};

// The steps can wait for ever, on a rank or on the launcher, so they have a thread of their own.
int examine(const Options& options, const Wishes& wishes) {
    if (modex::foreign_launch()) Context refused(options);  // It says what to type.
    const Clock::time_point start = Clock::now();
    const bool coloured =
        !wishes.json && (wishes.color == "auto" ? ends_on_a_terminal() : wishes.color == "always");
    Examination examination(options, start + std::chrono::seconds(wishes.deadline));
    const std::future<void> steps = std::async(std::launch::async, [&] { examination.run(); });

    // Rank 0 gives up first, since the launcher kills it when another rank does.
    ProgressBar bar;
    Examination::Progress progress = examination.wait_until(start + 1s);
    const Clock::time_point& deadline = progress.deadline;
    const auto reports = [&] { return progress.rank.value_or(0) == 0; };
    while (!progress.is_over && Clock::now() < deadline - (reports() ? 2s : 200ms)) {
        if (reports() && coloured) bar.draw(progress.share, progress.step);
        progress = examination.wait_until(Clock::now() + 100ms);
    }
    bar.erase();

    Facts facts = examination.facts();
    if (!progress.is_over) facts.unfinished = "the deadline came while " + progress.step;
    int status = facts.unfinished.empty() ? 0 : 1;
    if (reports()) {
        Verdict verdict(facts);
        verdict.is_strict = wishes.strict;
        fmt::print("{}", wishes.json ? json_report(facts, verdict)
                                     : text_report(facts, verdict, coloured));
        std::fflush(stdout);
        status = has_passed(facts, verdict) ? 0 : 1;
    } else if (status != 0) {
        // Rank 0 may be saying the same, and then the launcher ends this one first.
        std::this_thread::sleep_until(std::min(Clock::now() + 1s, deadline - 200ms));
        fmt::print(stderr, "ferry-check: rank {} did not finish: {}.\n", *progress.rank,
                   facts.unfinished);
    }
    if (!progress.is_over || steps.wait_until(deadline) != std::future_status::ready)
        std::_Exit(status);
    return status;
}

}  // namespace
}  // namespace ferry::checkup

int main(int argc, char** argv) {
    ferry::checkup::Wishes wishes;
    ferry::tools::CommandLine command_line(
        "ferry-check",
        "Tries every component and address between hosts, and says what fails and why.\n"
        "Run it with two ranks on each: mpirun --map-by ppr:2:node ferry-check");
    command_line.flag("--json", wishes.json, "Print JSON");
    command_line.flag("--strict", wishes.strict,
                      "Fail for any fault, even if every host has a path");
    command_line.number("--deadline", wishes.deadline, 10, 86'400, "End within so many seconds");
    command_line.choice("--color", wishes.color, {"auto", "always", "never"},
                        "When to use colour and show a progress bar");
    return command_line.run(argc, argv, [&](const ferry::Options& options) {
        return ferry::checkup::examine(options, wishes);
    });
}
