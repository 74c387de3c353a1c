// Connections that are not from the job, made by the test to its own listeners.
#include <sys/syscall.h>
#include <unistd.h>

#include "framework/wireup/connection_manager.hpp"
#include "tests/faults/relay.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/says.hpp"

namespace {
std::atomic<bool> refuses_to_accept = false;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int accept4(int listener, sockaddr* source, socklen_t* size, int flags) {
    return refuses_to_accept ? (errno = ENFILE, -1)
                             : int(syscall(SYS_accept4, listener, source, size, flags));
}

namespace ferry::test {
namespace {

using namespace net;
using namespace wireup;

// Reads until the other end hangs up, and returns the steps of the packets that came.
std::vector<Step> steps_until_hang_up(const Descriptor& socket) {
    std::vector<Step> steps;
    for (Packet packet; recv(socket.get(), &packet, sizeof packet, MSG_WAITALL) == sizeof packet;) {
        if (packet.step != Step::wait) steps.push_back(packet.step);
    }
    return steps;
}

void send_bytes(const Descriptor& socket, Bytes bytes) {
    REQUIRE_FALSE(send_whole(socket, bytes, {}));
}

}  // namespace

TEST_CASE("a client with the right names and the wrong key is refused") {
    const std::string component = GENERATE("sm", "tcp");
    Job job(2);
    job.open_all({{"btl", component}});
    ModexRecord acceptor = ModexRecord::decode(job.record(0)).value();
    ModexRecord dialer = ModexRecord::decode(job.record(1)).value();
    const Descriptor socket = connect_to(route_to(job.record(0)));

    SECTION("for the acceptor") {
        acceptor.key[0] ^= 1;
        send_bytes(socket, bytes_of(Handshake::dialing(dialer, acceptor, component).make_hello()));
        CHECK(steps_until_hang_up(socket) == std::vector{Step{}});
        CHECK(ferry_strangers(job[0].handle()) == 1);
        CHECK(job.lookups(0, 1) == 0);
    }
    SECTION("for itself") {
        dialer.key[0] ^= 1;
        Handshake handshake = Handshake::dialing(dialer, acceptor, component);
        send_bytes(socket, bytes_of(handshake.make_hello()));
        Packet packet;
        do {
            REQUIRE(recv(socket.get(), &packet, sizeof packet, MSG_WAITALL) == sizeof packet);
        } while (handshake.receive(bytes_of(packet)) != Handshake::Event::authenticated);
        send_bytes(socket, bytes_of(handshake.make_proof(0)));
        CHECK(steps_until_hang_up(socket) == std::vector{Step{}});
        CHECK(job.run_until([&] { return job[0].endpoint(1).counters().refused == 1; }));
    }
    CHECK(job[0].endpoint(1).counters().component == std::string());
    CHECK(deliver(job, 1, 0) == FERRY_DONE);
    CHECK(job.log(0).empty());
}

TEST_CASE("a recorded handshake cannot be played again") {
    Job job(2);
    job.open_all({{"btl", "tcp"}});
    std::mutex mutex;
    std::vector<std::byte> recording;
    const Relay relay(job.record(0), [&](const Relay::Piece& piece) {
        const std::lock_guard lock(mutex);
        if (piece.from_dialer)
            recording.insert(recording.end(), piece.bytes.begin(), piece.bytes.end());
        return Relay::Verdict::pass;
    });
    job.show(1, 0, relay.record());
    REQUIRE(deliver(job, 1, 0) == FERRY_DONE);

    const Descriptor socket = connect_to(route_to(job.record(0)));
    {
        const std::lock_guard lock(mutex);
        REQUIRE(recording.size() > 3 * sizeof(Packet));
        for (const std::uint32_t rank : {0U, 1U}) {
            const SigningKey key = ModexRecord::decode(job.record(rank)).value().key;
            const Bytes secret = bytes_of(key);
            CHECK(std::search(recording.begin(), recording.end(), secret.begin(), secret.end()) ==
                  recording.end());
        }
        send_bytes(socket, recording);
    }
    const std::vector<Step> steps = steps_until_hang_up(socket);
    CHECK(steps.at(0) == Step::challenge);
    CHECK(std::count(steps.begin(), steps.end(), Step::grant) == 0);
    CHECK(job.run_until([&] { return job[0].endpoint(1).counters().refused == 1; }));
    CHECK(job[0].endpoint(1).counters().messages_received == 1);
    CHECK(job[0].endpoint(1).counters().resumes == 0);
    CHECK(deliver(job, 1, 0) == FERRY_DONE);
    CHECK(job.close(1) == FERRY_DONE);
}

TEST_CASE("a listener that lacks the peer's key is not believed") {
    Job earlier(2);
    Job job(2);
    earlier.open(0, {{"btl", "tcp"}});
    job.open_all({{"btl", "tcp"}, {"btl_base_connect_timeout", "0.5"}});
    ModexRecord record = ModexRecord::decode(job.record(0)).value();
    record.port = ModexRecord::decode(earlier.record(0)).value().port;
    job.show(1, 0, record.encode());
    CHECK(deliver(job, 1, 0) == FERRY_UNREACHABLE);
    CHECK(says(job.log(1), "outcome-bad-handshake"));
    CHECK(ferry_strangers(earlier[0].handle()) > 0);
    CHECK(earlier.log(0).empty());
}

TEST_CASE("junk and silence are counted and dropped") {
    Job job(2);
    job.open_all({{"btl", GENERATE("sm", "tcp")}, {"btl_base_connect_timeout", "1.5"}});
    std::vector<Descriptor> clients;
    for (const std::string_view text : {"", "f", "ferry", "GET / HTTP/1.1\r\n"}) {
        clients.push_back(connect_to(route_to(job.record(0))));
        if (!text.empty()) send_bytes(clients.back(), std::as_bytes(std::span(text)));
    }
    connect_to(route_to(job.record(0)));
    CHECK(deliver(job, 1, 0) == FERRY_DONE);
    for (const Descriptor& client : clients) CHECK(steps_until_hang_up(client).empty());
    CHECK(eventually([&] { return ferry_strangers(job[0].handle()) == 5; }));
    CHECK(job.log(0).empty());
}

TEST_CASE("ranks that all dial each other at once count no strangers") {
    const std::string component = GENERATE("sm", "tcp");
    constexpr std::uint32_t size = 12;
    for (int round = 0; round < 5; ++round) {
        Job job(size);
        job.open_all({{"btl", component}});
        REQUIRE(job.run_until([&] {
            bool all = true;
            for (std::uint32_t pair = 0; pair < size * size; ++pair) {
                if (pair / size != pair % size)
                    all &= job[pair / size].endpoint(pair % size).connect() == FERRY_DONE;
            }
            return all;
        }));
        for (std::uint32_t rank = 0; rank < size; ++rank)
            CHECK(ferry_strangers(job[rank].handle()) == 0);
    }
}

TEST_CASE("a dial that a peer withdraws before or after its hello is no stranger") {
    Job job(2);
    job.open_all({{"btl", "tcp"}});
    const Route route = route_to(job.record(0));
    reset_on_close(connect_to(route));
    const ModexRecord acceptor = ModexRecord::decode(job.record(0)).value();
    const ModexRecord dialer = ModexRecord::decode(job.record(1)).value();
    send_bytes(connect_to(route), bytes_of(Handshake::dialing(dialer, acceptor, "tcp",
                                                              {100, no_rail, Purpose::main_link})
                                               .make_hello()));
    CHECK(deliver(job, 1, 0) == FERRY_DONE);
    CHECK(ferry_strangers(job[0].handle()) == 0);
}

TEST_CASE("idle strangers cannot crowd out a real peer") {
    Job job(2);
    job.open_all({{"btl", "tcp"}, {"btl_base_connect_timeout", "1000"}});
    std::vector<Descriptor> clients(ConnectionManager::max_strangers + 50);
    for (Descriptor& client : clients) client = connect_to(route_to(job.record(0)));
    REQUIRE(eventually([&] { return ferry_strangers(job[0].handle()) == 50; }));
    CHECK(deliver(job, 1, 0) == FERRY_DONE);
}

TEST_CASE("a rewritten source address is refused only when checking is strict") {
    const std::string check = GENERATE("relaxed", "strict");
    const bool rewritten = GENERATE(false, true);
    Job job(2);
    job.open(0, {{"btl", "tcp"}, {"btl_tcp_source_check", check}, {"btl_base_verbose", "1"}});
    job.open(1, {{"btl", "tcp"}, {"btl_base_connect_timeout", "1000"}});
    const Relay nat(
        job.record(0), [](const Relay::Piece&) { return Relay::Verdict::pass; },
        rewritten ? "127.0.0.9" : "127.0.0.1");
    job.show(1, 0, nat.record());

    const bool refused = rewritten && check == "strict";
    CHECK(deliver(job, 1, 0) == (refused ? FERRY_UNREACHABLE : FERRY_DONE));
    job.close(1);
    job.close(0);
    CHECK(Contains("127.0.0.9").match(job.log(0)) == rewritten);
    CHECK(says(job.log(1), "refused-source", "advice-source") == refused);
    CHECK(says(job.log(0), "turned-away") == refused);
    CHECK(says(job.log(0), "foreign-source") == (rewritten && !refused));
}

TEST_CASE("a rank with no descriptor left to accept with says so once") {
    Job job(2);
    job.open_all({{"btl", "tcp"}});
    const Route route = route_to(job.record(0));
    const SocketAddress listener = route.address.with_port(route.port);
    const Descriptor client = open_socket(AF_INET);
    refuses_to_accept = true;
    CHECK(connect(client.get(), listener.get(), listener.size) != 0);
    CHECK(eventually([&] { return says(job.log(0), "cannot-accept"); }));
    refuses_to_accept = false;
    CHECK(deliver(job, 1, 0) == FERRY_DONE);
    CHECK(std::ranges::count(job.log(0), '\n') == 2);
}

}  // namespace ferry::test
