#include "ring.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

namespace {

constexpr ferry::Tag tag = 1;
constexpr std::array<std::size_t, 8> sizes{0, 1, 8, 56, 57, 1000, 16384, ferry::max_message};

std::vector<std::byte> message(std::size_t number) {
    std::vector<std::byte> bytes(sizes[number % sizes.size()]);
    for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = std::byte(number + i * 31 + i / 256);
    return bytes;
}

}  // namespace

int ring(const ferry::Options& options, int laps) {
    ferry::Context context(options);  // Joins the launcher's job. Nothing is connected yet.
    const unsigned rank = context.rank();
    ferry::Endpoint next = context.endpoint((rank + 1) % context.size());
    ferry::Endpoint previous = context.endpoint((rank + context.size() - 1) % context.size());

    std::size_t received = 0;
    bool wrong = false;
    context.on_message(tag, [&](ferry::Endpoint source, ferry::Bytes bytes) {
        wrong |= source != previous || !std::ranges::equal(bytes, message(received++));
    });
    const auto receive = [&](std::size_t count) {  // connect() fails if the peer is lost.
        context.wait_until([&] { return received >= count || previous.connect() < 0; });
        if (received < count) ferry::check(previous.connect());
        if (wrong) throw std::runtime_error("rank " + std::to_string(rank) + " got a wrong byte");
    };

    const std::size_t total = sizes.size() * std::size_t(laps);
    for (std::size_t number = 0; number < total; ++number) {
        receive(rank == 0 ? number : number + 1);
        ferry::check(context.send(next, tag, message(number)));
    }
    receive(total);

    std::printf("rank %u -> rank %u over %s\n", rank, next.rank(), next.counters().component);
    if (rank == 0) std::printf("ring ok: %zu messages round %u ranks\n", total, context.size());
    return ferry::check(context.close());  // Waits until the next rank has everything.
}
