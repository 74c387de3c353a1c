// Ranks 0 and 1, joined by ferry's own API. What is above the eager limit goes by put, with a
// message when the puts are complete.
#pragma once

#include <ferry/tagged.hpp>

#include <cstring>
#include <deque>

#include "bench.hpp"

namespace ferry::bench {

enum : Tag {
    exchange_tag,
    payload_tag,
    burst_tag,
    order_tag,
    crowd_tag,
    all_to_all_tag,
    matcher_tag
};

class Pair final : public Bench {
public:
    explicit Pair(Context opened);
    Status close();

    [[nodiscard]] bool is_first() const noexcept override { return first_; }
    double trade(double value) override { return exchange(value); }

    void send(std::size_t size, std::size_t count) {
        const Bytes bytes(out.data(), size);
        if (size > eager_limit_) return put(bytes, count);
        for (std::size_t i = 0; i < count; ++i) send(peer, payload_tag, bytes);
    }
    void receive(std::size_t size, std::size_t count) {
        const std::size_t messages = size > eager_limit_ ? 1 : count;
        spin_until([&] { return arrived_ >= messages; });
        arrived_ -= messages;
    }
    void send_and_receive(std::size_t size, std::size_t count) {
        send(size, count);
        receive(size, count);
    }

    /// Polls and never sleeps, as an MPI library does.
    template <typename Condition>
    void spin_until(Condition holds) {
        while (!holds()) {
            context.progress();
            if (ended_ != FERRY_DONE && !holds()) throw Error(ended_);
        }
    }
    void send(Endpoint to, Tag tag, Bytes bytes) {
        Status status = FERRY_AGAIN;
        while ((status = to.send(tag, bytes)) == FERRY_AGAIN) context.progress();
        check(status);
    }
    template <typename Value>
    Value exchange(const Value& value) {
        send(peer, exchange_tag, bytes_of(value));
        spin_until([this] { return !exchanged_.empty(); });
        Value theirs;
        std::memcpy(&theirs, exchanged_.front().data(), sizeof theirs);
        exchanged_.pop_front();
        return theirs;
    }
    void finish(const Request& request) {
        spin_until([&] { return request.finished(); });
        check(request.status());
    }

    Context context;
    Endpoint peer;
    Matcher matcher{context, matcher_tag};
    Key peer_in{};  ///< The key to the other rank's `in`.

private:
    void put(Bytes bytes, std::size_t count);

    bool first_;
    std::size_t eager_limit_ = 0;
    Region in_region_;
    std::deque<std::vector<std::byte>> exchanged_;
    std::size_t arrived_ = 0;
    std::array<Request, window> puts_;
    Status ended_ = FERRY_DONE;
};

// away.cpp
void overlap(Pair& pair);
void idle(Pair& pair);

// tagged.cpp
void tagged(Pair& pair);

// crowd.cpp
/// What each rank from 2 up does, until rank 0 dismisses it.
Status join_crowd(Context& context);
void dismiss_crowd(Pair& pair);
void fan_in(Pair& pair);
void all_to_all(Pair& pair);
void bystanders(Pair& pair, const Options& options);

}  // namespace ferry::bench
