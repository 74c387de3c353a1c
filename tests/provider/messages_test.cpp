// The calls of fi_msg(3) and fi_tagged(3).
#include "tests/provider/fixture.hpp"

namespace ferry::test {
namespace {

ssize_t receive(Node& node, std::span<std::byte> into, std::uint64_t tag, std::uint64_t flags = 0,
                void* context = nullptr, fi_addr_t source = FI_ADDR_UNSPEC) {
    const iovec piece{into.data(), into.size()};
    const fi_msg_tagged message{&piece, nullptr, 1, source, tag, 0, context, 0};
    return fi_trecvmsg(&*node.endpoint, &message, flags);
}

void send(Nodes& nodes, Bytes bytes, std::uint64_t tag, std::uint64_t flags = 0) {
    const iovec piece{const_cast<std::byte*>(bytes.data()), bytes.size()};
    const fi_msg_tagged message{&piece, nullptr, 1, nodes.to_receiver, tag, 0, nullptr, 0};
    nodes.post([&] { return fi_tsendmsg(&*nodes.sender.endpoint, &message, flags); });
}

}  // namespace

TEST_CASE("a message of any size arrives with its tag, its data and its source") {
    Nodes nodes;
    constexpr std::uint64_t tag = 0xfedc'ba98'7654'3210;
    for (const std::size_t size : {0U, 1U, 4096U, 65'537U, 3'000'001U}) {
        auto out = pattern(size, size);
        std::vector<std::byte> in(size + 5);
        REQUIRE(fi_trecv(&*nodes.receiver.endpoint, in.data(), in.size(), nullptr, FI_ADDR_UNSPEC,
                         tag ^ 0xff, 0xff, &in) == 0);
        nodes.post([&] {
            return fi_tsenddata(&*nodes.sender.endpoint, out.data(), size, nullptr, 0xffff'fffe,
                                nodes.to_receiver, tag, &out);
        });
        const Entry received = nodes.next(nodes.receiver);
        CHECK(received.op_context == &in);
        CHECK(received.flags == (FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA));
        CHECK(std::tuple(received.err, received.tag, received.data, received.source) ==
              std::tuple(0, tag, 0xffff'fffeU, nodes.to_sender));
        CHECK(matches(Bytes(in).first(received.len), size, size));
        const Entry sent = nodes.next(nodes.sender);
        CHECK(std::tuple(sent.err, sent.op_context, sent.flags) ==
              std::tuple(0, &out, FI_TAGGED | FI_SEND));
    }
}

TEST_CASE("a message is gathered from pieces and scattered into others") {
    Nodes nodes;
    const std::size_t size = GENERATE(100U, 1'000'003U);
    auto out = pattern(size, 1);
    std::vector<std::byte> in(size);
    const std::array<iovec, 3> from{{{out.data(), 7}, {&out[7], 0}, {&out[7], size - 7}}};
    const std::array<iovec, 2> into{{{&in[10], size - 10}, {in.data(), 10}}};
    REQUIRE(fi_recvv(&*nodes.receiver.endpoint, into.data(), nullptr, 2, FI_ADDR_UNSPEC, {}) == 0);
    nodes.post([&] {
        return fi_sendv(&*nodes.sender.endpoint, from.data(), nullptr, 3, nodes.to_receiver, {});
    });
    CHECK(nodes.next(nodes.receiver).len == size);
    std::rotate(in.begin(), in.begin() + 10, in.end());
    CHECK(in == out);
    CHECK(nodes.next(nodes.sender).err == 0);
}

TEST_CASE("a message that came before its sender was inserted matches only a receive from it") {
    Nodes nodes;
    Node stranger(nodes.component);
    const auto word = pattern(8, 1);
    REQUIRE(fi_tinject(&*stranger.endpoint, word.data(), 8, stranger.insert(nodes.receiver), 1) ==
            0);
    std::vector<std::byte> in(8);
    Entry peeked{};
    REQUIRE(eventually([&] {
        stranger.poll();
        REQUIRE(receive(nodes.receiver, {}, 1, FI_PEEK) == 0);
        return (peeked = nodes.next(nodes.receiver)).err != FI_ENOMSG;
    }));
    CHECK(std::tuple(peeked.err, peeked.source) == std::tuple(0, FI_ADDR_NOTAVAIL));

    int from_sender = 0;
    REQUIRE(receive(nodes.receiver, in, 1, 0, &from_sender, nodes.to_sender) == 0);
    const fi_addr_t index = nodes.receiver.insert(stranger);
    REQUIRE(receive(nodes.receiver, in, 1, 0, &stranger, index) == 0);
    const Entry received = nodes.next(nodes.receiver);
    CHECK(std::tuple(received.op_context, received.source) == std::tuple(&stranger, index));
    CHECK(in == word);

    REQUIRE(fi_cancel(&nodes.receiver.endpoint->fid, &from_sender) == 0);
    const Entry canceled = nodes.next(nodes.receiver);
    CHECK(std::tuple(canceled.err, canceled.op_context) == std::tuple(FI_ECANCELED, &from_sender));
}

TEST_CASE("a message that is too long fills its buffer and no more, and is reported") {
    Nodes nodes;
    const std::size_t size = GENERATE(100U, 1'000'000U);
    const auto out = pattern(size, 1);
    std::vector<std::byte> in(size);
    REQUIRE(receive(nodes.receiver, std::span(in).first(size - 30), 1) == 0);
    send(nodes, out, 1);
    const Entry entry = nodes.next(nodes.receiver);
    CHECK(std::tuple(entry.err, entry.len, entry.olen) == std::tuple(FI_ETRUNC, size - 30, 30U));
    auto expected = out;
    std::fill(expected.end() - 30, expected.end(), std::byte{});
    CHECK(in == expected);
    CHECK(nodes.next(nodes.sender).err == 0);
}

TEST_CASE("a claimed message goes to no other receive, and can be discarded") {
    Nodes nodes;
    const std::size_t size = GENERATE(100U, 1'000'000U);
    const std::array out{pattern(size, 0), pattern(size, 1), pattern(size, 2)};
    for (const auto& each : out) send(nodes, each, 1);
    std::array<fi_context, 2> claims{};
    for (fi_context& claim : claims) {
        REQUIRE(eventually([&] {
            REQUIRE(receive(nodes.receiver, {}, 1, FI_PEEK | FI_CLAIM, &claim) == 0);
            const Entry entry = nodes.next(nodes.receiver);
            return entry.err == 0 && entry.len == size;
        }));
    }
    std::vector<std::byte> in(size);
    REQUIRE(receive(nodes.receiver, in, 1) == 0);
    CHECK((nodes.next(nodes.receiver).err == 0 && in == out[2]));
    REQUIRE(receive(nodes.receiver, in, 1, FI_CLAIM, &claims[1]) == 0);
    CHECK((nodes.next(nodes.receiver).err == 0 && in == out[1]));
    REQUIRE(receive(nodes.receiver, {}, 1, FI_CLAIM | FI_DISCARD, claims.data()) == 0);
    CHECK(nodes.next(nodes.receiver).op_context == claims.data());
    for (int i = 0; i < 3; ++i) CHECK(nodes.next(nodes.sender).err == 0);
}

TEST_CASE("multi-receive buffers fill in order, and each is handed back with its last message") {
    Nodes nodes;
    constexpr std::size_t least_room = 100;
    REQUIRE(fi_setopt(&nodes.receiver.endpoint->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV,
                      &least_room, sizeof least_room) == 0);
    std::array<std::array<std::byte, 300>, 2> buffers{};
    for (auto& buffer : buffers) {
        const iovec piece{buffer.data(), buffer.size()};
        const fi_msg message{&piece, nullptr, 1, FI_ADDR_UNSPEC, &buffer, 0};
        REQUIRE(fi_recvmsg(&*nodes.receiver.endpoint, &message, FI_MULTI_RECV) == 0);
    }
    constexpr std::size_t size = 70;  // The third leaves too little room.
    for (std::size_t i = 0; i < 6; ++i) {
        nodes.post([&] {
            return fi_inject(&*nodes.sender.endpoint, pattern(size, i).data(), size,
                             nodes.to_receiver);
        });
    }
    for (std::size_t i = 0; i < 6; ++i) {
        const Entry entry = nodes.next(nodes.receiver);
        CHECK(entry.buf == &buffers[i / 3][i % 3 * size]);
        CHECK(matches({static_cast<std::byte*>(entry.buf), entry.len}, size, i));
        CHECK(((entry.flags & FI_MULTI_RECV) != 0) == (i % 3 == 2));
    }
}

TEST_CASE("injects that nobody receives yet do not hold up a message that is awaited") {
    Nodes nodes;
    constexpr std::size_t count = 3000;  // Beyond the credit for unexpected messages.
    const std::size_t size = nodes.sender.info->tx_attr->inject_size;
    std::vector<std::byte> in(size);
    REQUIRE(receive(nodes.receiver, {}, 2) == 0);
    for (std::size_t i = 0; i < count; ++i) nodes.inject(pattern(size, i), 1);
    nodes.inject({}, 2);
    CHECK(nodes.next(nodes.receiver).tag == 2);
    std::size_t wrong = 0;
    for (std::size_t i = 0; i < count; ++i) {
        REQUIRE(receive(nodes.receiver, in, 1) == 0);
        wrong += nodes.next(nodes.receiver).err != 0 || !matches(in, size, i) ? 1U : 0U;
    }
    CHECK(wrong == 0);
    CHECK(nodes.sender.entries.empty());
}

TEST_CASE("a send completes as late as its flags ask, and selectively") {
    Nodes nodes(hints(), FI_SELECTIVE_COMPLETION);
    send(nodes, {}, 1, FI_COMPLETION | FI_MATCH_COMPLETE);
    send(nodes, {}, 2);
    send(nodes, {}, 3, FI_COMPLETION | FI_DELIVERY_COMPLETE);
    CHECK(nodes.next(nodes.sender).err == 0);
    REQUIRE(receive(nodes.receiver, {}, 3, FI_PEEK | FI_COMPLETION) == 0);
    CHECK(nodes.next(nodes.receiver).err == 0);
    CHECK(nodes.sender.entries.empty());

    REQUIRE(receive(nodes.receiver, {}, 1) == 0);
    CHECK(nodes.next(nodes.sender).err == 0);
    CHECK(nodes.receiver.entries.empty());
}

TEST_CASE("closing an endpoint delivers what it has injected") {
    Nodes nodes;
    constexpr std::size_t count = 100;
    for (std::size_t i = 0; i < count; ++i) nodes.inject(pattern(8, i), 1);
    nodes.sender.endpoint.reset();
    std::vector<std::byte> in(8);
    for (std::size_t i = 0; i < count; ++i) {
        REQUIRE(receive(nodes.receiver, in, 1) == 0);
        CHECK((nodes.next(nodes.receiver).err == 0 && matches(in, 8, i)));
    }
}

}  // namespace ferry::test
