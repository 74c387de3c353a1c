// ferry-bench: measures ferry between ranks 0 and 1, and prints rows of `name value unit`.
#include <map>

#include "../command_line.hpp"
#include "pair.hpp"
#include "patterns.hpp"

namespace ferry::bench {
namespace {

void operate_on(Pair& pair, const Region& region, const std::string& prefix) {
    std::copy_n(pair.out.begin(), 8, region.bytes().begin() + 8);
    const Key theirs = pair.exchange(region.key());
    Request request;
    const auto get = [&](std::span<std::byte> into) {
        pair.peer.get(into, theirs, 8, request);
        pair.finish(request);
    };
    report_one_sided(pair, prefix, get, [&] {
        std::uint64_t before = 0;
        pair.peer.atomic({FERRY_ADD, 8, 1, 0}, &before, theirs, 0, request);
        pair.finish(request);
        return before;
    });
}

void one_sided(Pair& pair) {
    std::vector<std::byte> own(16);
    operate_on(pair, pair.context.expose(own), "");
    operate_on(pair, pair.context.allocate(own.size()), "allocated_");
}

}  // namespace
}  // namespace ferry::bench

int main(int argc, char** argv) {
    using namespace ferry::bench;
    const ferry::Options* given = nullptr;
    const std::map<std::string, std::function<void(Pair&)>> known{
        {"p2p", point_to_point<Pair>},
        {"both", both_ways<Pair>},
        {"fresh", fresh<Pair>},
        {"tail", tail<Pair>},
        {"compute", after_computing<Pair>},
        {"exchange", exchanges<Pair>},
        {"tagged", tagged},
        {"sweep", sweep<Pair>},
        {"rma", one_sided},
        {"overlap", overlap},
        {"idle", idle},
        {"fan-in", fan_in},
        {"all-to-all", all_to_all},
        {"bystanders", [&](Pair& pair) { bystanders(pair, *given); }}};
    std::vector<std::string> names;
    names.reserve(known.size());
    for (const auto& [name, part] : known) names.push_back(name);

    std::vector<std::string> parts;
    ferry::tools::CommandLine command_line(
        "ferry-bench",
        "Measures ferry between ranks 0 and 1. fan-in, all-to-all and bystanders use all ranks.");
    command_line.words("parts", parts, names, "What to measure");
    return command_line.run(argc, argv, [&](const ferry::Options& options) {
        given = &options;
        ferry::Context context(options);
        if (context.size() < 2) throw std::runtime_error("needs 2 ranks or more: use mpirun -np 2");
        if (context.rank() >= 2) return ferry::check(join_crowd(context));
        Pair pair(std::move(context));
        for (const std::string& part : parts) known.at(part)(pair);
        dismiss_crowd(pair);
        return ferry::check(pair.close());
    });
}
