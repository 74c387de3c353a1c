// Ranks 0 and 1, joined by ferry's tagged messages.
#include <ferry/tagged.hpp>

#include "pair.hpp"
#include "patterns.hpp"

namespace ferry::bench {
namespace {

class TaggedPair final : public Bench {
public:
    static constexpr std::size_t deepest_queue = 16 * kib;

    explicit TaggedPair(Pair& pair) : pair_(pair) {}

    [[nodiscard]] bool is_first() const noexcept override { return pair_.is_first(); }
    double trade(double value) override { return pair_.trade(value); }
    void report(const std::string& name, std::size_t size, double value,
                const char* unit) override {
        Bench::report("tagged_" + name, size, value, unit);
    }

    void send(std::size_t size, std::size_t count) {
        for (std::size_t i = 0; i < count; ++i) start_send(size, 0);
        wait();
    }
    void receive(std::size_t size, std::size_t count) {
        for (std::size_t i = 0; i < count; ++i) start_receive(size, 0);
        wait();
    }

    void start_send(std::size_t size, std::uint64_t tag) {
        check(pair_.matcher.send(pair_.peer, tag, {out.data(), size}, requests_[started_++]));
    }
    void start_receive(std::size_t size, std::uint64_t tag) {
        check(pair_.matcher.receive({pair_.peer.handle(), tag, whole_tag},
                                    std::span(in).first(size), requests_[started_++]));
    }
    void wait() {
        for (const Request& each : std::span(requests_).first(std::exchange(started_, 0)))
            pair_.finish(each);
    }

private:
    Pair& pair_;
    std::vector<ReceiveRequest> requests_ = std::vector<ReceiveRequest>(deepest_queue);
    std::size_t started_ = 0;
};

// The receives are posted in the reverse of the sends' order, which is the worst for a list.
void match_in_reverse(TaggedPair& ranks, std::size_t depth, bool posts_first) {
    const auto post_all = [&] {
        for (std::size_t tag = depth; tag > 0; --tag) ranks.start_receive(8, tag);
    };
    const double seconds = ranks.seconds_per_step([&] {
        if (!ranks.is_first() && posts_first) post_all();
        ranks.barrier();
        for (std::size_t tag = 1; ranks.is_first() && tag <= depth; ++tag) ranks.start_send(8, tag);
        ranks.wait();
        ranks.barrier();
        if (!ranks.is_first() && !posts_first) post_all(), ranks.wait();
    });
    ranks.check_received(8);
    ranks.report(posts_first ? "match_posted" : "match_unexpected", depth,
                 seconds / double(depth) * 1e6, "us");
}

}  // namespace

void tagged(Pair& pair) {
    TaggedPair ranks(pair);
    point_to_point(ranks);
    after_computing(ranks);
    for (const bool posts_first : {true, false}) {
        for (const std::size_t depth : {std::size_t{64}, kib, TaggedPair::deepest_queue})
            match_in_reverse(ranks, depth, posts_first);
    }
}

}  // namespace ferry::bench
