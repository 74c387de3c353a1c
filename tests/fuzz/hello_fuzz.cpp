// Feeds arbitrary bytes to a real connection manager. Some packets are signed with the right keys,
// so that the code behind the signature check is reached too. Without those, nothing may be
// admitted.
#include <sodium.h>

#include "framework/wireup/connection_manager.hpp"
#include "tests/fuzz/fuzz.hpp"
#include "tests/support/quiet_cm_io.hpp"

namespace ferry::test {
namespace {

using namespace net;
using namespace wireup;

CmSettings settings_of(std::uint8_t rank) {
    std::vector<Nic> nics;
    for (const std::uint8_t net : {std::uint8_t{1}, std::uint8_t{2}})
        nics.push_back({"eth", net, {{false, {10, net, 0, rank}}, 24}});
    return {{.name = {"job", rank},
             .host = {"boot", rank},
             .key = {1, rank},
             .components = {"tcp"},
             .addresses = addresses_to_publish(nics)},
            {{"tcp", Reach::network}},
            nics,
            {std::chrono::seconds(30)}};
}

class Fuzzer final : QuietCmIo {
public:
    Fuzzer() { manager_.execute({{"job"}, CmCommand::AddJob{3}}, now_); }

    void act(Input& input) {
        const auto choice = input.take<std::uint8_t>();
        const auto detail = input.take<std::uint8_t>();
        const ModexRecord& peer = peers_[detail % 2];
        const auto conn = connections_.empty()
                              ? connections_.end()
                              : std::next(connections_.begin(), long(detail % connections_.size()));
        switch (choice % 8) {
            case 0:
                connections_[manager_.on_accepted(peer.addresses[0].address, detail == 2, now_)]
                    .peer = &peer;
                break;
            case 1: now_ += std::chrono::milliseconds(detail * detail); break;
            case 2:
                manager_.execute({peer.name, CmCommand::RecordArrived{peer.encode()}}, now_);
                break;
            case 3:
                manager_.execute({peer.name, CmCommand::ProbeRails{RailMask(detail)}}, now_);
                break;
            case 4:
                if (!has_linked_[detail % 2]) break;
                manager_.execute({peer.name,
                                  CmCommand::LinkBroke{
                                      detail / 2U, {make_error_code(std::errc::timed_out), true}}},
                                 now_);
                break;
            case 5:
                if (conn != connections_.end())
                    feed(conn->first, input.take(input.take<std::uint16_t>() % 2000));
                break;
            case 6:
                if (conn != connections_.end()) feed_signed(conn->first, conn->second, input);
                break;
            default:
                if (conn != connections_.end()) manager_.on_closed(conn->first, {}, now_);
        }
        manager_.on_time(now_);
    }

private:
    struct Connection {
        const ModexRecord* peer = nullptr;
        bool connecting = false;
        Hello hello{};
        Nonce challenge{};
        Step last{};  // From either end.
    };

    static Step next_step(const Connection& conn) {
        if (conn.last == Step::hello || conn.last == Step::wait) return Step::challenge;
        return Step(std::uint8_t(conn.last) + 1);
    }

    void feed(ConnectionId id, Bytes bytes) {
        if (std::exchange(connections_.at(id).connecting, false))
            return manager_.on_connected(id, now_);
        while (const std::size_t size = std::min(manager_.wanted(id), bytes.size())) {
            require(manager_.wanted(id) <= max_padding);
            manager_.on_bytes(id, bytes.first(size), now_);
            bytes = bytes.subspan(size);
        }
    }

    void feed_signed(ConnectionId id, Connection& conn, Input& input) {
        // Most values mean what an honest peer would say, or no handshake would ever get far.
        const auto fields = input.take<std::array<std::uint8_t, 7>>();
        Packet packet{.step = fields[0] < 240 ? next_step(conn) : Step(fields[0] - 240),
                      .reject_reason = RejectReason(fields[1]),
                      .generation = fields[2],
                      .padding = std::uint16_t(fields[3] < 240 ? 0 : (fields[3] - 240) * 700),
                      .rail = RailNumber(fields[4] % 4 - 1),
                      .purpose = Purpose(fields[5] % 4)};
        conn.last = packet.step;
        const bool is_hello = packet.step == Step::hello;
        if (is_hello) {
            conn.hello = {
                {{"job"}, conn.peer->name.rank + (fields[6] >> 6U)}, {{"job"}, 1}, {"tcp"}, {}};
            if ((fields[6] & 1U) != 0)
                std::ranges::copy(input.take(offsetof(Hello, to)),
                                  reinterpret_cast<std::byte*>(&conn.hello));
            std::ranges::copy(bytes_of(conn.hello), packet.body.begin());
        }
        const struct {
            Hello hello;
            Nonce challenge;
            Packet packet;
        } transcript{conn.hello, conn.challenge, packet};
        crypto_auth(packet.signature.data(), reinterpret_cast<const unsigned char*>(&transcript),
                    sizeof transcript,
                    (is_hello ? manager_.settings().self : *conn.peer).key.data());
        has_signed_ |= !is_hello;
        feed(id, bytes_of(packet));
    }

    std::error_code dial(ConnectionId id, const Route& route) override {
        connections_[id] = {&peers_[route.address.bytes[3] / 2], true};
        return {};
    }
    std::error_code send(ConnectionId id, const Packet& packet, Bytes /*padding*/) override {
        Connection& conn = connections_.at(id);
        conn.last = packet.step;
        if (packet.step == Step::hello)
            std::memcpy(&conn.hello, packet.body.data(), sizeof conn.hello);
        if (packet.step == Step::challenge)
            std::memcpy(&conn.challenge, packet.body.data(), sizeof conn.challenge);
        return {};
    }
    void hang_up(ConnectionId id) override { connections_.erase(id); }
    void establish(ConnectionId id, const Peer& peer) override {
        has_linked_[peer.name.rank / 2] = true;
        require(has_signed_ && connections_.erase(id) == 1);
    }
    void establish_lane(ConnectionId id, const Peer& peer, LaneName lane) override {
        require(lane.rail < peer.rails.size());
        establish(id, peer);
    }
    void look_up(const Name& name) override { require(name.job == "job" && name.rank < 3); }
    void close_old_link(const Peer&) override {}
    void give_up(const Peer&) override {}
    void report_rail(const Peer&, const Rail&, RailEvent event) override {
        require((rails_down_ += event == RailEvent::down ? 1 : -1) >= 0);
    }

    Time now_{};
    // One leads, one follows.
    std::array<ModexRecord, 2> peers_{settings_of(0).self, settings_of(2).self};
    std::map<ConnectionId, Connection> connections_;
    std::array<bool, 2> has_linked_{};
    bool has_signed_ = false;
    int rails_down_ = 0;
    ConnectionManager manager_{settings_of(1), *this};
};

}  // namespace
}  // namespace ferry::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    ferry::test::Fuzzer fuzzer;
    for (ferry::test::Input input(data, size); !input.rest.empty();) fuzzer.act(input);
    return 0;
}
