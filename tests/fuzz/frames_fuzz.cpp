// Whatever comes over a session and a lane touches only what it may, and every operation ends once.
#include "tests/fuzz/fuzz.hpp"
#include "tests/support/bare_engine.hpp"

namespace ferry::test {
namespace {

// The fuzzer cannot guess a region's name, so it has a short way to write it.
void spell_out_names(std::vector<std::byte>& bytes, const session::RegionName& name) {
    for (std::size_t at = 0; at + sizeof name <= bytes.size(); at += 8) {
        if (bytes[at] == std::byte{'R'}) std::memcpy(&bytes[at], &name, sizeof name);
    }
}

void receive(Input input) {
    using Kind = session::Order::Kind;
    std::array<Pipe, 2> in;  // The session's, and the lane's.
    std::array<Pipe, 2> out;
    std::array<ferry_request, 4> requests{};
    std::array<Status, 4> results{};
    std::vector<std::byte> local(70'000);
    std::vector<std::byte> small(8);
    BareEngine engine(1000);

    const auto plan = input.take<std::array<std::uint8_t, 8>>();
    for (std::size_t link = 0; link < in.size(); ++link) {
        const Bytes frames =
            input.take(link == 0 && plan[0] > 0 ? plan[0] * std::size_t{8} : SIZE_MAX);
        in[link].bytes.resize(sizeof(session::Offset), std::byte(plan[1] == 1));
        in[link].bytes.insert(in[link].bytes.end(), frames.begin(), frames.end());
        in[link].pace = plan[2 + link] == 0 ? SIZE_MAX : plan[2 + link];
        spell_out_names(in[link].bytes, engine.region);
    }
    engine.link(in[0], out[0]);
    engine.add_lane(in[1], out[1], 1);
    engine.turn();
    for (std::size_t i = 0; i < requests.size(); ++i) {
        const auto kind =
            std::array{Kind::put, Kind::get, Kind::atomic, Kind::flush}[plan[4 + i] % 4];
        auto& buffer = kind <= Kind::get && plan[4 + i] >= 128 ? local : small;
        engine.start({.kind = kind, .length = buffer.size()}, buffer.data(), requests[i],
                     results[i]);
    }
    while (engine.turn()) {
    }
    in[1].broken = true;
    while (engine.turn()) {
    }
    engine.engine().tell({{"job", 1}, wireup::News::Ended{FERRY_PEER_LOST, {}}});
    engine.turn();
    require(std::ranges::count(results, FERRY_POSTED) == 0);
}

}  // namespace
}  // namespace ferry::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    ferry::test::receive({data, size});
    return 0;
}
