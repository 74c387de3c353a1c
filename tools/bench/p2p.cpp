// Latency is half a round trip. Rate and bandwidth come from windows of transfers in one direction,
// each window answered once. Every byte goes from the sender's buffer into the receiver's.
#include <cstring>

#include "pair.hpp"

namespace ferry::bench {
namespace {

constexpr Tag last_piece_tag = Pair::first_free_tag;
constexpr Tag piece_tag = last_piece_tag + 1;
constexpr std::size_t piece = std::size_t{64} * 1024;
constexpr int window = 64;

class Transfers {
public:
    explicit Transfers(Pair& pair) : pair_(pair) {
        pair.context.on_message(piece_tag,
                                [this](Endpoint /*source*/, Bytes bytes) { store(bytes); });
        pair.context.on_message(last_piece_tag, [this](Endpoint /*source*/, Bytes bytes) {
            store(bytes);
            stored_ = 0;
            ++arrived_;
        });
    }

    void send(std::size_t size) {
        Bytes rest(pair_.out.data(), size);
        for (; rest.size() > piece; rest = rest.subspan(piece))
            pair_.send(piece_tag, rest.first(piece));
        pair_.send(last_piece_tag, rest);
    }
    void receive(long count) {
        pair_.spin_until([&] { return arrived_ >= count; });
        arrived_ -= count;
    }

    void ping_pong(std::size_t size) {
        if (pair_.is_first()) send(size);
        receive(1);
        if (!pair_.is_first()) send(size);
    }
    void stream(std::size_t size) {
        if (pair_.is_first()) {
            for (int i = 0; i < window; ++i) send(size);
            receive(1);
        } else {
            receive(window);
            send(0);
        }
    }

private:
    void store(Bytes bytes) {
        std::memcpy(&pair_.in[stored_], bytes.data(), bytes.size());
        stored_ += bytes.size();
    }

    Pair& pair_;
    std::size_t stored_ = 0;
    long arrived_ = 0;
};

}  // namespace

void point_to_point(Pair& pair) {
    Transfers transfers(pair);
    for (const std::size_t size : {8UL, 1024UL, 16384UL, 1UL << 20}) {
        const double round_trip = pair.seconds_per_step([&] { transfers.ping_pong(size); });
        pair.check_received(size);
        pair.report("latency", size, round_trip / 2 * 1e6, "us");
    }
    const auto per_second = [&](std::size_t size) {
        const double seconds = pair.seconds_per_step([&] { transfers.stream(size); });
        pair.check_received(size);
        return window / seconds;
    };
    pair.report("rate", 8, per_second(8) / 1e6, "Mmsg/s");
    for (const std::size_t size : {4096UL, 65536UL, 1UL << 20, Pair::largest}) {
        pair.report("bandwidth", size, per_second(size) * double(size) / 1e9, "GB/s");
    }
}

}  // namespace ferry::bench
