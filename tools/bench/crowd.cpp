// The ranks from 2 up, which sleep until rank 0 has work for them, and what is timed with their
// help.
#include "pair.hpp"
#include "patterns.hpp"

namespace ferry::bench {
namespace {

constexpr std::uint32_t first_of_crowd = 2;

constexpr std::uint32_t everyone = UINT32_MAX;

/// Send so many messages to that rank, or take part in so many all-to-alls. None means leave.
struct Order {
    std::uint32_t to;
    std::uint32_t size;
    std::uint32_t count;
};

void order_all(Pair& pair, const Order& order) {
    for (std::uint32_t rank = first_of_crowd; pair.is_first() && rank < pair.context.size(); ++rank)
        pair.send(pair.context.endpoint(rank), order_tag, bytes_of(order));
}

// Counts what the crowd sends to this rank, while it lives.
class Tally {
public:
    explicit Tally(Pair& pair) : pair_(pair), senders(pair.context.size() - first_of_crowd) {
        if (senders == 0) throw std::runtime_error("this part needs more than 2 ranks");
        pair.context.on_message(crowd_tag, [this](Endpoint /*source*/, Bytes bytes) {
            std::memcpy(pair_.in.data(), bytes.data(), bytes.size());
            ++arrived_;
        });
    }

    void await_from_each(std::size_t count) {
        pair_.spin_until([&] { return arrived_ >= count * senders; });
        arrived_ -= count * senders;
    }

private:
    Pair& pair_;
    std::size_t arrived_ = 0;

public:
    const std::size_t senders;
};

// One rank's part in exchanges in which every rank sends a message to every other.
class AllToAll {
public:
    explicit AllToAll(Context& context) : context_(context), arrived_(context.size()) {
        context.on_message(all_to_all_tag, [this](Endpoint source, Bytes bytes) {
            std::ranges::copy(bytes, in_.begin());
            ++arrived_[source.rank()];
        });
    }

    void run(const Order& order) {
        const std::uint32_t ranks = context_.size();
        std::vector<Endpoint> peers;
        for (std::uint32_t step = 1; step < ranks; ++step)
            peers.push_back(context_.endpoint((context_.rank() + step) % ranks));
        for (std::uint32_t round = 0; round < order.count; ++round) {
            for (const Endpoint peer : peers)
                check(context_.send(peer, all_to_all_tag, Bytes(out_).first(order.size)));
            for (Endpoint peer : peers) {
                while (arrived_[peer.rank()] == 0) {
                    if (context_.progress() == 0) check(peer.connect());
                }
                --arrived_[peer.rank()];
            }
        }
        Bench::require(std::equal(out_.begin(), out_.begin() + order.size, in_.begin()), "payload");
    }

private:
    Context& context_;
    std::vector<std::uint64_t> arrived_;  // By rank, and not yet counted towards a round.
    std::vector<std::byte> out_ = std::vector(max_message, std::byte{1});
    std::vector<std::byte> in_ = std::vector<std::byte>(max_message);
};

}  // namespace

Status join_crowd(Context& context) {
    const std::vector<std::byte> payload(max_message, std::byte{1});
    std::deque<Order> orders;
    AllToAll exchange(context);
    Status ended = FERRY_DONE;
    context.on_message(order_tag, [&](Endpoint /*source*/, Bytes bytes) {
        std::memcpy(&orders.emplace_back(), bytes.data(), sizeof(Order));
    });
    context.on_end([&](Endpoint gone, Status status, std::string_view /*why*/) {
        if (gone.rank() == 0) ended = status;
    });
    for (;; orders.pop_front()) {
        context.wait_until([&] { return !orders.empty() || ended != FERRY_DONE; });
        if (orders.empty()) return ended;
        const Order order = orders.front();
        if (order.count == 0) return context.close();
        if (order.to == everyone) {
            exchange.run(order);
            continue;
        }
        const Endpoint to = context.endpoint(order.to);
        for (std::uint32_t i = 0; i < order.count; ++i)
            check(context.send(to, crowd_tag, Bytes(payload).first(order.size)));
    }
}

void dismiss_crowd(Pair& pair) {
    order_all(pair, {});
}

// Rank 1 sleeps meanwhile, so that it takes no sender's core.
void fan_in(Pair& pair) {
    constexpr std::uint32_t each = 4096;
    Tally tally(pair);
    bool is_over = false;
    pair.context.on_message(order_tag,
                            [&](Endpoint /*source*/, Bytes /*bytes*/) { is_over = true; });
    pair.barrier();
    if (!pair.is_first()) return void(pair.context.wait_until([&] { return is_over; }));

    const auto per_second = [&](std::uint32_t size) {
        const double rate = pair.median([&] {
            const double start = now();
            order_all(pair, {0, size, each});
            tally.await_from_each(each);
            return double(each * tally.senders) / (now() - start);
        });
        Bench::require(std::count(pair.in.data(), pair.in.data() + size, std::byte{1}) == size,
                       "payload");
        return rate;
    };
    pair.report("fan_in_rate", 8, per_second(8) / 1e6, "Mmsg/s");
    pair.report("fan_in_bandwidth", 4 * kib, per_second(4 * kib) * 4 * kib / 1e9, "GB/s");
    pair.send(pair.peer, order_tag, {});
}

void all_to_all(Pair& pair) {
    constexpr std::uint32_t rounds = 50;
    AllToAll exchange(pair.context);
    pair.barrier();
    for (const std::uint32_t size : {8U, 4096U, 32'768U}) {
        const double seconds = pair.median([&] {
            const double start = now();
            order_all(pair, {everyone, size, rounds});
            exchange.run({everyone, size, rounds});
            return (now() - start) / rounds;
        });
        pair.report("all_to_all", size, seconds * 1e6, "us");
    }
}

// A second context in the same two processes has no other peer, and the two take turns.
void bystanders(Pair& pair, const Options& options) {
    Tally tally(pair);
    pair.barrier();
    for (const std::uint32_t to : {0U, 1U}) order_all(pair, {to, 8, 1});
    tally.await_from_each(1);

    Pair alone{Context(options)};
    const long repeats = alone.repeats_for([&] { ping_pong(alone, 8); }, 0.04);
    const auto latency = [&](Pair& ranks) {
        return ranks.timed([&] { ping_pong(ranks, 8); }, repeats) / double(repeats) / 2 * 1e6;
    };
    std::vector<double> without;
    std::vector<double> with;
    for (std::size_t turn = 0; turn < 3 * Bench::batches; ++turn) {
        without.push_back(latency(alone));
        with.push_back(latency(pair));
    }
    pair.check_received(8);
    pair.report("latency_with_idle_peers", 0, percentile(without, 50), "us");
    pair.report("latency_with_idle_peers", tally.senders, percentile(with, 50), "us");
    check(alone.close());
}

}  // namespace ferry::bench
