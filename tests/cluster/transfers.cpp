// Rank 0 puts and gets the given number of bytes on rank 1, one transfer at a time, and prints each
// one's megabits a second. Usage: transfers BYTES [TIMES].
#include <cstdio>
#include <optional>

#include "tests/support/pattern.hpp"

namespace {

using namespace ferry;
using Clock = std::chrono::steady_clock;

template <typename Start>
void timed(Context& context, const char* name, std::size_t size, Start start) {
    Request request;
    const Clock::time_point before = Clock::now();
    start(request);
    check(context.finish(request));
    const std::chrono::duration<double, std::micro> took = Clock::now() - before;
    std::printf("%s %.1f\n", name, 8.0 * double(size) / took.count());
}

}  // namespace

int main(int argc, char** argv) try {
    const std::size_t size = std::stoul(argv[1]);
    Context context;
    Endpoint peer = context.endpoint(1 - context.rank());
    std::vector<std::byte> memory(size);
    if (context.rank() == 1) {
        const Region region = context.expose(memory);
        bool asked = false;
        if (std::getenv("FERRY_TEST_TARGET_DIALS") != nullptr) peer.connect();
        context.on_message(0, [&](Endpoint /*source*/, Bytes /*bytes*/) { asked = true; });
        context.wait_until([&] { return asked; });
        check(context.send(peer, 0, bytes_of(region.key())));
        context.wait_until([&] { return peer.connect() < 0; });
        return 0;
    }
    std::optional<Key> key;
    context.on_message(0, [&](Endpoint /*source*/, Bytes bytes) {
        std::memcpy(&key.emplace(), bytes.data(), sizeof(Key));
    });
    check(context.send(peer, 0, {}));
    context.wait_until([&] { return key.has_value(); });
    const std::vector<std::byte> out = test::pattern(size, 1);
    const int times = argc > 2 ? std::stoi(argv[2]) : 2;
    for (int turn = 0; turn < times; ++turn)
        timed(context, "put", size, [&](Request& request) { peer.put(out, *key, 0, request); });
    for (int turn = 0; turn < times; ++turn)
        timed(context, "get", size, [&](Request& request) { peer.get(memory, *key, 0, request); });
    return memory == out ? check(context.close()) : 1;
} catch (const std::exception&) {
    return 1;
}
