// ferry-bench: measures ferry between two ranks, and prints rows of `name value unit`.
#include <map>

#include "../command_line.hpp"
#include "pair.hpp"

int main(int argc, char** argv) {
    using ferry::bench::Pair;
    const std::map<std::string, void (*)(Pair&)> known{{"p2p", ferry::bench::point_to_point},
                                                       {"rma", ferry::bench::one_sided},
                                                       {"overlap", ferry::bench::overlap},
                                                       {"idle", ferry::bench::idle}};
    std::vector<std::string> names;
    names.reserve(known.size());
    for (const auto& [name, part] : known) names.push_back(name);

    std::vector<std::string> parts;
    ferry::tools::CommandLine command_line("ferry-bench", "Measures ferry between two ranks.");
    command_line.words("parts", parts, names, "What to measure");
    return command_line.run(argc, argv, [&](const ferry::Options& options) {
        Pair pair(options);
        for (const std::string& part : parts) known.at(part)(pair);
        return ferry::check(pair.close());
    });
}
