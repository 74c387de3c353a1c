#include "../command_line.hpp"
#include "ring.hpp"

int main(int argc, char** argv) {
    int laps = 10;
    ferry::tools::CommandLine command_line(
        "ferry-ring", "Passes checked messages of mixed sizes round all the ranks of a job.");
    command_line.number("--laps", laps, 1, 1'000'000'000, "How many times each size goes round");
    return command_line.run(argc, argv,
                            [&](const ferry::Options& options) { return ring(options, laps); });
}
