// ferry-suite: checks messages and one-sided operations among all the ranks of a job. Rank 0
// reports. Another rank speaks only if it fails.
#include <sstream>

#include "runner.hpp"
#include "world.hpp"

int main(int argc, char** argv) try {
    Catch::Session session;
    if (const auto status = ferry::suite::parse(session, "ferry-suite", argc, argv)) return *status;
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
