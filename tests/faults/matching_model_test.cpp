// Seeded runs of sends, receives, probes and cancels, held to a model that searches two lists.
#include <list>

#include "tests/faults/relay.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/pattern.hpp"
#include "tests/support/pieces.hpp"

namespace ferry::test {
namespace {

// Rank 0 receives: from itself, from rank 1 over sm, and from rank 2 over tcp with resets.
constexpr std::uint32_t ranks = 3;
constexpr std::uint64_t marker = std::uint64_t{1} << 40;
constexpr std::size_t guard_bytes = 16;

struct ModelSend {
    std::uint64_t number;
    std::uint64_t tag;
    ferry_endpoint* source;
    std::vector<std::byte> bytes;
    bool is_synchronous;
    Packer packer{};
    Request request{};
};

struct ModelReceive {
    Selector selector;
    std::size_t room;
    std::vector<std::byte> bytes{};
    const ModelSend* expected = nullptr;  ///< Stays null if it is canceled.
    ReceiveRequest request{};
};

bool selects(const Selector& selector, const ModelSend& sent) {
    return (selector.source == nullptr || selector.source == sent.source) &&
           (selector.tag & selector.mask) == (sent.tag & selector.mask);
}

class Run {
public:
    explicit Run(std::uint32_t seed) : random_(seed) {
        const std::array<const char*, ranks> components{"self,sm,tcp", "sm", "tcp"};
        const char* limit = seed % 2 == 0 ? "100000" : "100000000";
        for (std::uint32_t rank = 0; rank < ranks; ++rank) {
            job_.open(rank, {{"btl", components[rank]}, {"btl_base_unexpected_limit", limit}});
            matchers_.emplace_back(job_[rank], 0);
        }
        auto home = net::ModexRecord::decode(job_.record(0)).value();
        home.socket_name.clear();
        job_.show(2, 0,
                  relays_.emplace_back(home.encode(), reset_now_and_then(seed, enough_)).record());
        job_.show(
            0, 2,
            relays_.emplace_back(job_.record(2), reset_now_and_then(~seed, enough_)).record());
    }

    // Sends and receives take turns to prevail, so that each queue grows long.
    void step(bool favours_sends) {
        const std::size_t choice = pick(20);
        if (choice < (favours_sends ? 8U : 1U)) return send_burst();
        if (choice == 19) return cancel();
        if (choice >= 17) return probe(choice == 18);
        post(random_selector());
    }

    bool has_met_resets_and_long_queues() {
        return job_[0].endpoint(2).counters().resumes > 10 &&
               std::min(longest_posted_, longest_unexpected_) > 64;
    }

    void finish() {
        enough_ = true;
        while (!posted_.empty()) cancel();
        while (!unexpected_.empty()) post({nullptr, 0, marker});
        for (const ModelReceive& each : receives_) check(each);
        for (const ModelSend& each : sends_) {
            REQUIRE(job_.run_until([&] { return each.request.finished(); }));
            REQUIRE(each.request.status() == FERRY_DONE);
        }
        CHECK(job_.log(0) + job_.log(1) + job_.log(2) == "");
    }

private:
    std::size_t pick(std::size_t choices) { return random_() % choices; }
    std::uint64_t random_tag() { return pick(4) | pick(8) << 8 | pick(4) << 62; }
    std::size_t random_size() {
        return pick(pick(16) != 0 ? 100 : pick(2) == 0 ? 70'000 : 400'000);
    }
    // There are more kinds of mask than the unexpected queue has indexes.
    Selector random_selector() {
        constexpr std::array<std::uint64_t, 4> masks{0, 0xff, 0xff00, whole_tag << 8};
        const auto source = std::uint32_t(pick(ranks + 1));
        return {source == ranks ? nullptr : job_[0].endpoint(source).handle(), random_tag(),
                pick(4) == 0 ? masks[pick(masks.size())] | marker : whole_tag};
    }

    void send_burst() {
        const auto rank = std::uint32_t(pick(ranks));
        for (std::size_t left = 1 + pick(6); left > 0; --left) send(rank);
        // The order among sources is fixed by waiting for the envelopes. Payloads stay under way.
        Request sent;
        ReceiveRequest received;
        matchers_[rank].send(job_[rank].endpoint(0), marker, {}, sent);
        matchers_[0].receive({nullptr, marker, marker}, std::span<std::byte>(), received);
        REQUIRE(job_.run_until([&] { return sent.finished() && received.finished(); }));
        for (const ModelSend* each : unexpected_)
            REQUIRE(!(each->is_synchronous && each->request.finished()));
    }

    void send(std::uint32_t rank) {
        ModelSend& sent = sends_.emplace_back();
        sent.number = sends_.size();
        sent.tag = random_tag();
        sent.source = job_[0].endpoint(rank).handle();
        sent.packer.bytes = sent.bytes = pattern(random_size(), sent.number);
        sent.is_synchronous = pick(5) == 0;
        TaggedMessage message =
            pick(4) == 0
                ? sent.packer.message(sent.tag)
                : TaggedMessage{sent.tag, 0, sent.bytes.data(), sent.bytes.size(), nullptr, 0};
        message.immediate = sent.number % 2 * sent.number;
        message.flags = sent.is_synchronous ? FERRY_SYNCHRONOUS : 0;
        matchers_[rank].send(job_[rank].endpoint(0), message, sent.request);

        const auto receive = std::ranges::find_if(
            posted_, [&](const ModelReceive* each) { return selects(each->selector, sent); });
        if (receive == posted_.end()) return unexpected_.push_back(&sent);
        (*receive)->expected = &sent;
        posted_.erase(receive);
    }

    const ModelSend* find_unexpected(const Selector& selector, bool takes) {
        longest_unexpected_ = std::max(longest_unexpected_, unexpected_.size());
        const auto place = std::ranges::find_if(
            unexpected_, [&](const ModelSend* each) { return selects(selector, *each); });
        if (place == unexpected_.end()) return nullptr;
        const ModelSend* found = *place;
        if (takes) unexpected_.erase(place);
        return found;
    }

    ReceiveBuffer add_receive(const Selector& selector, const ModelSend* expected) {
        ModelReceive& received = receives_.emplace_back();
        received.selector = selector;
        received.room = pick(4) == 0 ? random_size() : expected ? expected->bytes.size() : 300'000;
        received.expected = expected;
        if (pick(4) == 0) return append_to(received.bytes, received.room);
        received.bytes.resize(received.room + guard_bytes);
        return {received.bytes.data(), received.room, nullptr};
    }

    void post(const Selector& selector) {
        const ReceiveBuffer into = add_receive(selector, find_unexpected(selector, true));
        matchers_[0].receive(selector, into, receives_.back().request);
        if (receives_.back().expected == nullptr) posted_.push_back(&receives_.back());
        longest_posted_ = std::max(longest_posted_, posted_.size());
    }

    void probe(bool takes) {
        const Selector selector = random_selector();
        const ModelSend* expected = find_unexpected(selector, takes);
        Envelope seen{};
        MatchedMessage matched;
        const Status status = takes ? matchers_[0].probe(selector, seen, matched)
                                    : matchers_[0].probe(selector, seen);
        REQUIRE(status == (expected != nullptr ? FERRY_DONE : FERRY_AGAIN));
        if (expected != nullptr) check(seen, *expected);
        if (!matched) return;
        const ReceiveBuffer into = add_receive(selector, expected);
        matchers_[0].receive(std::move(matched), into, receives_.back().request);
    }

    void cancel() {
        if (!receives_.empty() && receives_.back().expected != nullptr)
            REQUIRE(!matchers_[0].cancel(receives_.back().request));
        if (posted_.empty()) return;
        const auto chosen = std::next(posted_.begin(), std::ptrdiff_t(pick(posted_.size())));
        REQUIRE(matchers_[0].cancel((*chosen)->request));
        posted_.erase(chosen);
    }

    static void check(const Envelope& seen, const ModelSend& sent) {
        REQUIRE((seen.source == sent.source && seen.tag == sent.tag));
        REQUIRE(
            (seen.size == sent.bytes.size() && seen.immediate == sent.number % 2 * sent.number));
    }

    void check(const ModelReceive& received) {
        REQUIRE(job_.run_until([&] { return received.request.finished(); }));
        std::vector<std::byte> expected;
        Status status = FERRY_CANCELED;
        if (const ModelSend* sent = received.expected) {
            check(received.request.envelope(), *sent);
            status = sent->bytes.size() > received.room ? FERRY_TRUNCATED : FERRY_DONE;
            expected = sent->bytes;
            expected.resize(std::min(expected.size(), received.room));
        }
        REQUIRE(received.request.status() == status);
        if (received.bytes.size() == received.room + guard_bytes)
            expected.resize(received.bytes.size());
        REQUIRE((received.bytes == expected));
    }

    std::mt19937_64 random_;
    std::list<ModelSend> sends_;
    std::list<ModelReceive> receives_;
    // The model.
    std::list<const ModelSend*> unexpected_;
    std::list<ModelReceive*> posted_;
    std::size_t longest_posted_ = 0;
    std::size_t longest_unexpected_ = 0;

    std::atomic<bool> enough_ = false;
    std::list<Relay> relays_;
    Job job_{ranks};
    std::vector<Matcher> matchers_;
};

void run_seeds(std::uint32_t first, std::uint32_t end) {
    for (std::uint32_t seed = first; seed < end; ++seed) {
        CAPTURE(seed);
        Run run(seed);
        for (int step = 0; step < 1200 || !run.has_met_resets_and_long_queues(); ++step) {
            REQUIRE(step < 12'000);
            run.step(step / 300 % 2 == 1);
        }
        run.finish();
    }
}

}  // namespace

TEST_CASE("matching agrees with a simple model over wildcards and sizes and cancels and resets") {
    run_seeds(0, 4);
}

TEST_CASE("matching agrees with a simple model for many more seeds", "[.][long]") {
    run_seeds(4, 100);
}

}  // namespace ferry::test
