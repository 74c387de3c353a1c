// Contexts that have no modex, and reach each other by addresses that the test carries.
#include <fmt/ranges.h>

#include <deque>

#include "framework/net/contact_address.hpp"
#include "framework/net/keys.hpp"
#include "framework/wireup/handshake.hpp"
#include "tests/faults/relay.hpp"
#include "tests/support/catch.hpp"

namespace ferry::test {
namespace {

constexpr Tag tag = 3;
constexpr std::size_t first_byte_of_secret = 8;

struct Member {
    Member(std::uint32_t rank, const std::string& component)
        : context({.settings = {{"btl", component + ",self"},
                                {"btl_tcp_if_include", "127.0.0.1"},
                                {"btl_base_connect_timeout", "2"}},
                   .log = append_to_log,
                   .log_user = this,
                   .no_modex = true,
                   .rank = rank}) {
        context.on_message(tag,
                           [this](Endpoint source, Bytes /*bytes*/) { sources.push_back(source); });
    }
    static void append_to_log(void* member, const char* text) {
        Member& self = *static_cast<Member*>(member);
        const std::lock_guard lock(self.mutex);
        self.logged += text;
    }
    std::string log() {
        const std::lock_guard lock(mutex);
        return logged;
    }
    void send(Endpoint to) { CHECK(to.send(tag, {}, {}, sends.emplace_back()) >= 0); }

    std::mutex mutex;  // For `logged`.
    std::string logged;
    std::vector<Endpoint> sources;
    std::deque<Request> sends;
    Context context;
};

bool poll_until(Member& one, Member& other, const std::function<bool()>& holds) {
    return eventually([&] {
        one.context.progress();
        other.context.progress();
        return holds();
    });
}

}  // namespace

TEST_CASE("a context answers a dialer whose address it was never given") {
    const std::string component = GENERATE("sm", "tcp");
    Member manager(0, component);
    Member worker(7, component);
    const Endpoint to_manager = worker.context.endpoint_at(manager.context.address());
    worker.send(to_manager);
    REQUIRE(poll_until(manager, worker, [&] { return manager.sources.size() == 1; }));
    CHECK(manager.sources[0].rank() == 7);
    CHECK(manager.sources[0].counters().component == component);

    manager.send(manager.sources[0]);
    REQUIRE(poll_until(manager, worker, [&] { return worker.sources.size() == 1; }));
    CHECK(worker.sources[0] == to_manager);
    CHECK(manager.context.endpoint_at(worker.context.address()) == manager.sources[0]);
    CHECK(manager.log() + worker.log() == "");
}

TEST_CASE("contexts that have the same rank and dial each other at once get one link") {
    const std::string component = GENERATE("sm", "tcp");
    for (int round = 0; round < 10; ++round) {
        Member one(0, component);
        Member other(0, component);
        const Endpoint to_other = one.context.endpoint_at(other.context.address());
        const Endpoint to_one = other.context.endpoint_at(one.context.address());
        one.send(to_other);
        other.send(to_one);
        REQUIRE(
            poll_until(one, other, [&] { return !one.sources.empty() && !other.sources.empty(); }));
        CHECK(one.sources == std::vector{to_other});
        CHECK(other.sources == std::vector{to_one});
        CHECK(to_other.counters().resumes + to_one.counters().resumes == 0);
        CHECK(one.log() + other.log() == "");
    }
}

TEST_CASE("a context's own address leads to itself") {
    Member alone(0, "sm");
    const Endpoint self = alone.context.endpoint_at(alone.context.address());
    alone.send(self);
    REQUIRE(poll_until(alone, alone, [&] { return alone.sources == std::vector{self}; }));
    CHECK(self.counters().component == std::string("self"));
}

TEST_CASE("an introduction is answered only with the acceptor's secret and the dialer's own name") {
    enum class Forged { nothing, acceptors_key, dialers_name };
    const Forged forged = GENERATE(Forged::nothing, Forged::acceptors_key, Forged::dialers_name);
    Member member(0, "tcp");
    auto acceptor = net::ContactAddress::decode(member.context.address()).value().partial_record();
    auto dialer = net::ContactAddress(1).partial_record();
    if (forged == Forged::acceptors_key) acceptor.key[0] ^= 1;
    if (forged == Forged::dialers_name) dialer.name = net::ContactAddress(1).name();
    if (GENERATE(true, false)) acceptor.socket_name.clear();  // That leaves its port.

    const std::vector<std::byte> sealed = net::seal(dialer, acceptor.key);
    auto handshake = wireup::Handshake::dialing(
        dialer, acceptor, "tcp",
        {std::uint16_t(sealed.size()), no_rail, wireup::Purpose::introduction});
    const wireup::Packet hello = handshake.make_hello();
    std::vector<std::byte> bytes = sealed;
    bytes.insert(bytes.begin(), bytes_of(hello).begin(), bytes_of(hello).end());
    const Descriptor socket = connect_to(route_to(acceptor.encode()));
    REQUIRE_FALSE(send_whole(socket, bytes, {}));
    wireup::Packet answer;
    recv(socket.get(), &answer, sizeof answer, MSG_WAITALL);
    CHECK((answer.step == wireup::Step::challenge) == (forged == Forged::nothing));
    CHECK(member.log().empty());
}

TEST_CASE("a context that has closed before it was dialed is reported as unreachable") {
    const ferry_address address = Member(3, "sm").context.address();
    Member dialer(1, "sm");
    dialer.send(dialer.context.endpoint_at(address));
    REQUIRE(poll_until(dialer, dialer, [&] { return dialer.sends[0].finished(); }));
    CHECK(dialer.sends[0].status() == FERRY_UNREACHABLE);
    CHECK_THAT(dialer.log(), Contains("rank 3"));
}

TEST_CASE("what is no address is refused, as are addresses under a modex") {
    Member member(0, "sm");
    ferry_address address = member.context.address();
    ferry_endpoint* endpoint = nullptr;
    Job job(1);
    ferry_context* with_modex = job.open(0).handle();
    CHECK(ferry_get_endpoint_at(with_modex, &address, &endpoint) == FERRY_INVALID);
    CHECK(ferry_get_address(with_modex, &address) == FERRY_INVALID);

    std::array others{address, address, ferry_address{}};
    ++others[0].opaque[0];       // The version.
    others[1].opaque[1] = 0xff;  // The counts of IP addresses.
    for (const ferry_address& other : others) {
        CHECK(ferry_get_endpoint_at(member.context.handle(), &other, &endpoint) == FERRY_INVALID);
        CHECK(ferry_address_text(&other, nullptr, 0) == 0);
    }
}

TEST_CASE("the text of an address tells contexts apart and does not have the secret") {
    const auto text_of = [](const ferry_address& address) {
        std::string text(ferry_address_text(&address, nullptr, 0), ' ');
        ferry_address_text(&address, text.data(), text.size() + 1);
        return text;
    };
    const ferry_address address = Member(5, "tcp").context.address();
    CHECK_THAT(text_of(address), Contains("/5?ip="));
    CHECK(text_of(address) != text_of(Member(5, "tcp").context.address()));
    const auto secret = std::span(address.opaque).subspan(first_byte_of_secret, 4);
    CHECK_THAT(text_of(address), !Contains(fmt::format("{:02x}", fmt::join(secret, ""))));
}

TEST_CASE("a sealed record is hidden, and opens only with its key and only if it is unchanged") {
    const net::ModexRecord record = net::ContactAddress(3).partial_record();
    const net::SigningKey key = net::ContactAddress(4).key();
    std::vector<std::byte> sealed = net::seal(record, key);
    const Bytes key_bytes = bytes_of(record.key);
    CHECK(std::search(sealed.begin(), sealed.end(), key_bytes.begin(), key_bytes.end()) ==
          sealed.end());
    CHECK(net::unseal(sealed, key).value().encode() == record.encode());

    CHECK_FALSE(net::unseal(sealed, net::ContactAddress(4).key()));
    for (const std::size_t size : {0U, 10U, 60U})
        CHECK_FALSE(net::unseal(Bytes(sealed).first(size), key));
    sealed[sealed.size() / 2] ^= std::byte{1};
    CHECK_FALSE(net::unseal(sealed, key));
}

}  // namespace ferry::test
