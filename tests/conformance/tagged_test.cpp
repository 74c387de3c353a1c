#include <deque>
#include <future>

#include "tests/conformance/fixture.hpp"
#include "tests/support/pieces.hpp"

namespace ferry::test {
namespace {

constexpr Tag matcher_tag = 100;
constexpr Selector anything{nullptr, 0, 0};
constexpr std::size_t long_message = 3'000'001;

constexpr Selector with_tag(std::uint64_t tag) {
    return {nullptr, tag, whole_tag};
}

struct TaggedPair : Pair {
    explicit TaggedPair(const std::string& name, Settings settings = {},
                        const Options& options = {})
        : Pair(name, std::move(settings), options),
          sending(sender, matcher_tag),
          receiving(is_loopback() ? sending : Matcher(receiver, matcher_tag)) {}

    Status finish(const Request& request) {
        REQUIRE(job.run_until([&] { return request.finished(); }));
        return request.status();
    }
    /// Waits until everything that has been sent so far is matched or unexpected.
    void settle() {
        constexpr std::uint64_t marker = 0xdeadbeef;
        Request sent;
        ReceiveRequest received;
        Envelope seen{};
        sending.send(to_receiver, marker, {}, sent);
        REQUIRE(
            job.run_until([&] { return receiving.probe(with_tag(marker), seen) == FERRY_DONE; }));
        receiving.receive(with_tag(marker), std::span<std::byte>(), received);
        REQUIRE((finish(received) == FERRY_DONE && finish(sent) == FERRY_DONE));
    }

    Matcher sending;
    Matcher receiving;
};

TaggedMessage message_of(Bytes bytes, std::uint64_t tag, std::uint64_t flags = 0) {
    return {tag, 0, bytes.data(), bytes.size(), nullptr, flags};
}

}  // namespace

TEST_CASE("a tagged message of any length arrives whole whichever side comes first") {
    TaggedPair pair(EACH_COMPONENT());
    const std::size_t limit = pair.sender.eager_limit();
    for (const std::size_t size : {0UL, 1UL, 24UL, 25UL, 49UL, 13'001UL, limit, limit + 1,
                                   4 * limit, 4 * limit + 1, long_message}) {
        for (unsigned variant = 0; variant < 8; ++variant) {
            const bool receives_first = (variant & 1) != 0;
            CAPTURE(size, variant);
            const auto out = pattern(size, size + variant);
            Packer packer{out};
            TaggedMessage message = (variant & 2) != 0 ? packer.message(7) : message_of(out, 7);
            message.immediate = std::uint64_t{variant / 3} << 60;
            std::vector<std::byte> in((variant & 4) != 0 ? 0 : size);
            const ReceiveBuffer into =
                (variant & 4) != 0 ? append_to(in, size) : ReceiveBuffer{in.data(), size, nullptr};
            Request sent;
            ReceiveRequest received;
            if (receives_first) pair.receiving.receive(with_tag(7), into, received);
            pair.sending.send(pair.to_receiver, message, sent);
            if (!receives_first) pair.settle(), pair.receiving.receive(with_tag(7), into, received);

            REQUIRE((pair.finish(received) == FERRY_DONE && pair.finish(sent) == FERRY_DONE));
            CHECK((in == out));
            const Envelope& envelope = received.envelope();
            CHECK((envelope.source == pair.to_sender.handle() && envelope.tag == 7));
            CHECK((envelope.size == size && envelope.immediate == message.immediate));
        }
    }
}

TEST_CASE("a long tagged message goes by one get") {
    TaggedPair pair(EACH_COMPONENT());
    const auto out = pattern(long_message, 1);
    std::vector<std::byte> in(out.size());
    Request sent;
    ReceiveRequest received;
    pair.receiving.receive(anything, in, received);
    pair.sending.send(pair.to_receiver, 1, out, sent);
    REQUIRE((pair.finish(received) == FERRY_DONE && pair.finish(sent) == FERRY_DONE));
    CHECK(pair.to_sender.counters().operations == 1);
    CHECK(pair.to_sender.counters().operation_bytes == long_message);
    CHECK(pair.to_receiver.counters().bytes_sent < 200);
}

TEST_CASE("a message somewhat above the eager limit needs no rendezvous on an idle link") {
    TaggedPair pair(EACH_REMOTE_COMPONENT());
    if (pair.component != "sm" && pair.component != "tcp") {
        SUCCEED("A component need not offer it.");
        return;
    }
    pair.settle();
    pair.sender.progress();
    const auto out = pattern(2 * pair.sender.eager_limit(), 1);
    std::vector<std::byte> in(out.size());
    Request sent;
    ReceiveRequest received;
    pair.sending.send(pair.to_receiver, 1, out, sent);
    REQUIRE(pair.finish(sent) == FERRY_DONE);
    pair.receiving.receive(anything, in, received);
    CHECK((pair.finish(received) == FERRY_DONE && in == out));
    CHECK(pair.to_sender.counters().operations == 0);
}

TEST_CASE("a message goes to the earliest receive that selects it") {
    TaggedPair pair(EACH_COMPONENT());
    const std::array selectors{Selector{nullptr, 0x1200, 0xff00}, with_tag(0x1234),
                               Selector{pair.to_sender.handle(), 0x34, 0xff}, anything};
    std::array<ReceiveRequest, 4> received;
    for (std::size_t i = 0; i < selectors.size(); ++i)
        pair.receiving.receive(selectors[i], std::span<std::byte>(), received[i]);
    std::array<Request, 4> sent;
    const std::array<std::uint64_t, 4> tags{0x9934, 0x1234, 0x77, 0x1234};
    for (std::size_t i = 0; i < tags.size(); ++i)
        pair.sending.send(pair.to_receiver, {tags[i], i, nullptr, 0, nullptr, 0}, sent[i]);
    const std::array<std::uint64_t, 4> expected{1, 3, 0, 2};
    for (std::size_t i = 0; i < expected.size(); ++i) {
        REQUIRE((pair.finish(received[i]) == FERRY_DONE && pair.finish(sent[i]) == FERRY_DONE));
        CHECK(received[i].envelope().immediate == expected[i]);
    }
}

TEST_CASE("a synchronous send completes only once it has been matched") {
    TaggedPair pair(EACH_COMPONENT());
    for (const std::size_t size : {0UL, 100UL, 150'000UL, long_message}) {
        const auto out = pattern(size, 2);
        std::vector<std::byte> in(size);
        Request sent;
        ReceiveRequest received;
        pair.sending.send(pair.to_receiver, message_of(out, 1, FERRY_SYNCHRONOUS), sent);
        pair.settle(), pair.settle();
        CHECK(!sent.finished());
        pair.receiving.receive(with_tag(1), in, received);
        REQUIRE((pair.finish(sent) == FERRY_DONE && pair.finish(received) == FERRY_DONE));
        CHECK((in == out));
    }
}

TEST_CASE("a truncated message fills its buffer and nothing beyond") {
    TaggedPair pair(EACH_COMPONENT());
    for (const std::size_t size : {100UL, 50'000UL, 150'000UL, 300'000UL}) {
        for (const std::size_t room : {0UL, 1UL, size - 1}) {
            for (unsigned variant = 0; variant < 4; ++variant) {
                CAPTURE(size, room, variant);
                const auto out = pattern(size, room);
                Packer packer{out};
                std::vector<std::byte> in((variant & 2) != 0 ? 0 : size);
                Request sent;
                ReceiveRequest received;
                pair.receiving.receive(anything,
                                       (variant & 2) != 0 ? append_to(in, room)
                                                          : ReceiveBuffer{in.data(), room, nullptr},
                                       received);
                pair.sending.send(pair.to_receiver,
                                  (variant & 1) != 0 ? packer.message(1) : message_of(out, 1),
                                  sent);
                CHECK(
                    (pair.finish(received) == FERRY_TRUNCATED && pair.finish(sent) == FERRY_DONE));
                CHECK(received.envelope().size == size);
                std::vector<std::byte> expected(out.begin(), out.begin() + std::ptrdiff_t(room));
                expected.resize((variant & 2) != 0 ? room : size);
                CHECK((in == expected));
            }
        }
    }
}

TEST_CASE("a probe leaves its message, and a matched probe hides it from every other receive") {
    TaggedPair pair(EACH_COMPONENT());
    const auto out = pattern(GENERATE(10UL, long_message), 3);
    std::array<Request, 3> sent;
    Envelope seen{};
    CHECK(pair.receiving.probe(anything, seen) == FERRY_AGAIN);
    for (std::uint64_t i = 0; i < sent.size(); ++i)
        pair.sending.send(pair.to_receiver, i, out, sent[i]);
    pair.settle();

    std::array<MatchedMessage, 2> matched;
    for (std::uint64_t i = 0; i < matched.size(); ++i) {
        REQUIRE(pair.receiving.probe(anything, seen) == FERRY_DONE);
        REQUIRE(pair.receiving.probe(anything, seen, matched[i]) == FERRY_DONE);
        CHECK((seen.tag == i && seen.size == out.size()));
    }
    std::vector<std::byte> in(out.size());
    ReceiveRequest received;
    pair.receiving.receive(anything, in, received);
    CHECK((pair.finish(received) == FERRY_DONE && received.envelope().tag == 2));
    std::ranges::fill(in, std::byte{});
    pair.receiving.receive(std::move(matched[1]), {in.data(), in.size(), nullptr}, received);
    CHECK((pair.finish(received) == FERRY_DONE && received.envelope().tag == 1 && in == out));
    matched[0] = {};
    for (const Request& each : sent) CHECK(pair.finish(each) == FERRY_DONE);
    CHECK(pair.receiving.probe(anything, seen) == FERRY_AGAIN);
}

TEST_CASE("a receive can be canceled until it has matched") {
    TaggedPair pair(EACH_COMPONENT());
    const auto out = pattern(long_message, 4);
    std::vector<std::byte> in(out.size());
    Request sent;
    ReceiveRequest received;
    pair.receiving.receive(with_tag(1), in, received);
    CHECK(pair.receiving.cancel(received));
    CHECK(!pair.receiving.cancel(received));
    CHECK((pair.finish(received) == FERRY_CANCELED && received.envelope().source == nullptr));

    pair.sending.send(pair.to_receiver, 1, out, sent);
    pair.settle();
    pair.receiving.receive(with_tag(1), in, received);
    CHECK(!pair.receiving.cancel(received));
    CHECK((pair.finish(received) == FERRY_DONE && pair.finish(sent) == FERRY_DONE && in == out));
}

TEST_CASE("unexpected bytes are bounded, and a later message is matched all the same") {
    constexpr std::size_t count = 100;
    TaggedPair pair(EACH_COMPONENT(), {{"btl_base_unexpected_limit", "200000"}});
    const auto out = pattern(20'000, 5);
    std::vector<std::byte> in(out.size());
    for (int round = 0; round < 2; ++round) {
        std::vector<Request> sent(count);
        for (std::size_t i = 0; i < count; ++i)
            pair.sending.send(pair.to_receiver, i, out, sent[i]);
        pair.settle();
        const auto eager = std::ranges::count_if(sent, &Request::finished);
        CHECK((eager >= 6 && eager <= 9));
        for (std::size_t i = count; i-- > 0;) {
            ReceiveRequest received;
            std::ranges::fill(in, std::byte{});
            pair.receiving.receive(with_tag(i), in, received);
            REQUIRE((pair.finish(received) == FERRY_DONE && pair.finish(sent[i]) == FERRY_DONE));
            REQUIRE((in == out));
        }
        pair.settle();
    }
}

TEST_CASE("a rank that only sends stays eager while its receiver keeps up") {
    TaggedPair pair(EACH_REMOTE_COMPONENT(), {{"btl_base_unexpected_limit", "100000"}});
    pair.settle();
    const auto out = pattern(10'000, 6);
    std::vector<std::byte> in(out.size());
    for (int i = 0; i < 100; ++i) {
        Request sent;
        ReceiveRequest received;
        pair.sending.send(pair.to_receiver, message_of(out, 1, FERRY_UNBATCHED), sent);
        if (!sent.finished()) REQUIRE(pair.finish(sent) == FERRY_DONE);
        pair.receiving.receive(with_tag(1), in, received);
        REQUIRE(pair.job.run_until(1, [&] { return received.finished(); }));
    }
}

TEST_CASE("a send without a request is eager or does not happen") {
    TaggedPair pair(EACH_COMPONENT(), {{"btl_base_unexpected_limit", "5000"}});
    pair.settle();
    const auto out = pattern(pair.sender.eager_limit() + 1, 7);
    const Bytes few = Bytes(out).first(1000);
    CHECK(pair.sending.send(pair.to_receiver, message_of(out, 1)) == FERRY_TOO_LARGE);
    CHECK(pair.sending.send(pair.to_receiver, message_of(few, 1, FERRY_SYNCHRONOUS)) ==
          FERRY_INVALID);
    CHECK(pair.sending.send(pair.to_receiver, message_of(few, 1, 8)) == FERRY_INVALID);
    for (int i = 0; i < 3; ++i)
        CHECK(pair.sending.send(pair.to_receiver, message_of(few, 1)) == FERRY_DONE);
    CHECK(pair.sending.send(pair.to_receiver, message_of(few, 1)) == FERRY_NO_CREDIT);
    CHECK(pair.sending.send(pair.to_receiver, message_of(Bytes(out).first(5000), 1)) ==
          FERRY_TOO_LARGE);
}

TEST_CASE("a sender with a lower limit than its receiver's gets its credit back") {
    const std::string component = EACH_REMOTE_COMPONENT();
    Job job(2);
    Matcher sending(job.open(0, {{"btl", component}, {"btl_base_unexpected_limit", "5000"}}), 0);
    Matcher receiving(job.open(1, {{"btl", component}}), 0);
    std::vector<std::byte> bytes(3000);
    for (int i = 0; i < 5; ++i) {
        REQUIRE(job.run_until(
            [&] { return sending.send(job[0].endpoint(1), message_of(bytes, 1)) == FERRY_DONE; }));
        ReceiveRequest received;
        receiving.receive(anything, bytes, received);
        REQUIRE(job.run_until([&] { return received.finished(); }));
    }
}

TEST_CASE("a packer that fails ends its own message and no other") {
    TaggedPair pair(EACH_COMPONENT());
    const auto out = pattern(long_message, 8);
    std::vector<std::byte> in(out.size());
    Request sent;
    ReceiveRequest received;
    pair.receiving.receive(anything, in, received);
    Packer eager{.bytes = Bytes(out).first(50'000), .good = 20'000};
    pair.sending.send(pair.to_receiver, eager.message(1), sent);
    CHECK(pair.finish(sent) == FERRY_BAD_BUFFER);
    Packer streamed{.bytes = out, .good = 200'000};
    pair.sending.send(pair.to_receiver, streamed.message(2), sent);
    CHECK((pair.finish(sent) == FERRY_BAD_BUFFER && pair.finish(received) == FERRY_BAD_BUFFER));
    CHECK(received.envelope().tag == 2);
    pair.settle();
}

TEST_CASE("a matched message moves while neither rank polls, and then frees its sender") {
    TaggedPair pair(EACH_REMOTE_COMPONENT());
    const auto out = pattern(10 * long_message, 9);
    std::vector<std::byte> in(out.size());
    Request sent;
    ReceiveRequest received;
    pair.sending.send(pair.to_receiver, 1, out, sent);
    pair.settle();
    const std::uint64_t replies = pair.to_sender.counters().messages_sent;
    REQUIRE(pair.receiving.receive(with_tag(1), in, received) == FERRY_POSTED);
    REQUIRE(eventually([&] { return pair.to_sender.counters().messages_sent > replies; }));
    CHECK(pair.sender.finish(sent) == FERRY_DONE);
    CHECK(!received.finished());
    CHECK((pair.finish(received) == FERRY_DONE && in == out));
}

TEST_CASE("tagged sends that wait for a connection leave while their sender computes") {
    TaggedPair pair(EACH_REMOTE_COMPONENT());
    const auto out = pattern(100, 10);
    Packer packer{out};
    std::array<Request, 2> sent;
    REQUIRE(pair.sending.send(pair.to_receiver, 1, out, sent[0]) == FERRY_POSTED);
    pair.sending.send(pair.to_receiver, packer.message(2), sent[1]);
    Envelope seen{};
    REQUIRE(pair.job.run_until(
        1, [&] { return pair.receiving.probe(with_tag(1), seen) == FERRY_DONE; }));
    CHECK(pair.sender.finish(sent[1]) == FERRY_DONE);
    CHECK((packer.packed == out.size() && !packer.ran_elsewhere));
}

TEST_CASE("what waits for a peer ends with it, and its unexpected messages stay") {
    TaggedPair pair(EACH_REMOTE_COMPONENT());
    const auto out = pattern(long_message, 11);
    std::vector<std::byte> in(out.size());
    std::array<Request, 3> sent;
    std::array<ReceiveRequest, 4> received;
    const Selector from_sender{pair.to_sender.handle(), 5, whole_tag};
    pair.sending.send(pair.to_receiver, 1, Bytes(out).first(100), sent[0]);
    pair.sending.send(pair.to_receiver, 2, out, sent[1]);
    pair.receiving.send(pair.to_sender, 3, out, sent[2]);
    pair.sending.receive(with_tag(4), in, received[0]);
    pair.receiving.receive(from_sender, in, received[1]);
    pair.receiving.receive(with_tag(5), in, received[2]);
    pair.settle();

    pair.job.close(0);
    CHECK((sent[1].status() == FERRY_CLOSED && received[0].status() == FERRY_CLOSED));
    CHECK((pair.finish(sent[2]) == FERRY_CLOSED && pair.finish(received[1]) == FERRY_CLOSED));
    CHECK(pair.receiving.cancel(received[2]));
    CHECK(pair.receiving.receive(from_sender, in, received[3]) == FERRY_CLOSED);
    CHECK(pair.receiving.receive(with_tag(2), in, received[3]) == FERRY_CLOSED);
    CHECK(pair.receiving.receive(with_tag(1), in, received[3]) == FERRY_DONE);
    CHECK(std::equal(out.begin(), out.begin() + 100, in.begin()));
    CHECK(pair.receiving.send(pair.to_sender, 1, {}, sent[0]) == FERRY_CLOSED);
    CHECK(pair.finish(received[2]) == FERRY_CANCELED);
}

TEST_CASE("eager tagged sends that are still queued are delivered by the close") {
    TaggedPair pair(EACH_REMOTE_COMPONENT(),
                    {{"btl_base_unexpected_limit", GENERATE("100000", "100000000")}});
    const auto out = pattern(30'000, 12);
    std::vector<Request> sent(200);
    for (Request& each : sent) pair.sending.send(pair.to_receiver, 1, out, each);
    auto closed = std::async(std::launch::async, [&] { return pair.job.close(0); });
    std::vector<std::byte> in(out.size());
    for (std::size_t i = 0; i < sent.size(); ++i) {
        ReceiveRequest received;
        pair.receiving.receive({pair.to_sender.handle(), 1, whole_tag}, in, received);
        REQUIRE((pair.receiver.finish(received) == FERRY_DONE && in == out));
    }
    CHECK(closed.get() == FERRY_DONE);
}

TEST_CASE("matchers have separate tags, and cannot share a handler") {
    TaggedPair pair(EACH_COMPONENT());
    for (const Tag taken : {Tag{99}, matcher_tag, Tag{101}, Tag{255}})
        CHECK_THROWS_AS(Matcher(pair.receiver, taken), Error);
    Matcher other(pair.receiver, 102);
    for (const Tag more : {Tag{104}, Tag{106}}) CHECK_NOTHROW(Matcher(pair.receiver, more));
    CHECK_THROWS_AS(Matcher(pair.receiver, 108), Error);
    Request sent;
    Envelope seen{};
    pair.sending.send(pair.to_receiver, 1, {}, sent);
    pair.settle();
    CHECK(other.probe(anything, seen) == FERRY_AGAIN);
    CHECK(pair.receiving.probe(anything, seen) == FERRY_DONE);
}

TEST_CASE("a send to oneself completes its receive only if it is allowed to") {
    TaggedPair pair("self");
    const bool is_allowed = GENERATE(false, true);
    const auto out = pattern(100, 1);
    std::vector<std::byte> in(out.size());
    pair.settle();
    ReceiveRequest received;
    pair.receiving.receive(with_tag(1), in, received);
    const TaggedMessage message = message_of(out, 1, is_allowed ? FERRY_MAY_COMPLETE_RECEIVE : 0);
    CHECK(pair.sending.send(pair.to_receiver, message) == FERRY_DONE);
    CHECK(received.finished() == is_allowed);
    CHECK((pair.finish(received) == FERRY_DONE && in == out));
}

TEST_CASE("threads exchange tagged messages on one matcher") {
    const bool in_background = GENERATE(false, true);
    TaggedPair pair(EACH_COMPONENT(), {{"btl_base_background_handlers", in_background ? "1" : "0"}},
                    {.thread_safe = true});
    std::atomic<int> wrong = 0;
    const auto work = [&](std::uint64_t thread) {
        for (std::uint64_t number = 0; number < 100; ++number) {
            const std::size_t size = mixed_size(number + thread / 2, 300'000);
            if (thread % 2 == 0) {
                const auto out = pattern(size, number);
                Request sent;
                pair.sending.send(pair.to_receiver, message_of(out, thread / 2, number % 4), sent);
                if (pair.sender.finish(sent) != FERRY_DONE) ++wrong;
            } else {
                std::vector<std::byte> in(size);
                ReceiveRequest received;
                pair.receiving.receive(with_tag(thread / 2), in, received);
                if (pair.receiver.finish(received) != FERRY_DONE || !matches(in, size, number))
                    ++wrong;
            }
        }
    };
    {
        std::deque<std::jthread> others;
        for (std::uint64_t thread = 1; thread < 6; ++thread) others.emplace_back(work, thread);
        work(0);  // The opener, whose bias the others revoke.
    }
    CHECK(wrong == 0);
}

}  // namespace ferry::test
