// ferry-suite: checks messages and one-sided operations among all the ranks of a job. Rank 0
// reports. Another rank speaks only if it fails.
#define CATCH_CONFIG_RUNNER
#include <iostream>
#include <sstream>

#include "world.hpp"

int main(int argc, char** argv) try {
    Catch::Session session;
    bool wants_version = false;
    session.cli(session.cli() |
                Catch::clara::Opt(wants_version)["--version"]("print ferry's version"));
    if (const int status = session.applyCommandLine(argc, argv)) return status;
    if (wants_version) std::cout << "ferry-suite " << ferry_version() << '\n';
    const Catch::ConfigData& asked = session.configData();
    if (wants_version || asked.showHelp) return 0;
    if (asked.listTests || asked.listTags || asked.listTestNamesOnly)
        return session.run() < 0 ? 1 : 0;
    session.configData().abortAfter = 1;  // After a failure, the ranks are no longer in step.

    ferry::suite::World world;
    const std::ostringstream held;
    std::streambuf* const console = std::cout.rdbuf();
    if (world.rank != 0) std::cout.rdbuf(held.rdbuf());
    const int failures = session.run();
    std::cout.rdbuf(console);
    if (failures > 0) {
        std::cout << held.str() << "ferry-suite: rank " << world.rank << " failed" << std::endl;
        std::_Exit(1);  // Not a close, which the other ranks would take for success, and wait on.
    }
    world.barrier();
    return ferry::check(world.context.close());
} catch (const std::exception& error) {
    std::cerr << std::string("ferry-suite: ") + error.what() + "\n";
    return 1;
}
