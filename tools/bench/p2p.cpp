// Latency is half a round trip. Rate and bandwidth come from windows of transfers in one direction,
// each window answered once. Every byte goes from the sender's buffer into the receiver's: by
// message, or else by put, with a message when the puts are complete.
#include "pair.hpp"

namespace ferry::bench {
namespace {

constexpr Tag tag = Pair::first_free_tag;
constexpr std::size_t least_put = std::size_t{64} * 1024;
constexpr std::size_t window = 64;

class Transfers {
public:
    explicit Transfers(Pair& pair) : pair_(pair) {
        pair.context.on_message(tag, [this](Endpoint /*source*/, Bytes bytes) {
            if (!bytes.empty()) std::memcpy(pair_.in.data(), bytes.data(), bytes.size());
            ++arrived_;
        });
    }

    void ping_pong(std::size_t size) {
        if (pair_.is_first()) send(size, 1);
        receive(size, 1);
        if (!pair_.is_first()) send(size, 1);
    }
    void stream(std::size_t size) {
        if (pair_.is_first()) {
            send(size, window);
            receive(0, 1);
        } else {
            receive(size, window);
            send(0, 1);
        }
    }

private:
    void send(std::size_t size, std::size_t count) {
        const Bytes bytes(pair_.out.data(), size);
        if (size < least_put) {
            for (std::size_t i = 0; i < count; ++i) pair_.send(tag, bytes);
            return;
        }
        for (std::size_t i = 0; i < count; ++i)
            check(pair_.peer.put(bytes, pair_.peer_in, 0, puts_[i]));
        for (std::size_t i = 0; i < count; ++i) pair_.finish(puts_[i]);
        pair_.send(tag, {});
    }
    void receive(std::size_t size, std::size_t count) {
        const std::size_t messages = size < least_put ? count : 1;
        pair_.spin_until([&] { return arrived_ >= messages; });
        arrived_ -= messages;
    }

    Pair& pair_;
    std::size_t arrived_ = 0;
    std::array<Request, window> puts_;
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
