// Connections say anything to a real switchboard. Some packets are signed with the right keys, so
// that what lies behind the signature is reached too. Without those, nothing may be admitted.
#include <sodium.h>

#include "framework/wireup/connection_manager.hpp"
#include "tests/fuzz/fuzz.hpp"
#include "tests/support/quiet_cm_io.hpp"

namespace ferry::test {
namespace {

using namespace net;
using namespace wireup;

ConnectionManager::Settings settings_of(std::uint8_t rank) {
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

class Caller final : QuietCmIo {
public:
    Caller() { manager_.execute({{"job"}, CmCommand::AddJob{3}}, now_); }

    void act(Input& input) {
        const auto choice = input.take<std::uint8_t>();
        const auto detail = input.take<std::uint8_t>();
        const Record& peer = peers_[detail % 2];
        const auto line =
            lines_.empty() ? lines_.end() : std::next(lines_.begin(), long(detail % lines_.size()));
        switch (choice % 8) {
            case 0:
                lines_[manager_.on_accepted(peer.addresses[0].address, detail == 2, now_)].peer =
                    &peer;
                break;
            case 1: now_ += std::chrono::milliseconds(detail * detail); break;
            case 2:
                manager_.execute({peer.name, CmCommand::RecordArrived{peer.encode()}}, now_);
                break;
            case 3: manager_.execute({peer.name, CmCommand::ProbeRails{detail > 1}}, now_); break;
            case 4:
                if (!has_linked_[detail % 2]) break;
                manager_.execute({peer.name,
                                  CmCommand::LinkBroke{
                                      detail / 2U, {make_error_code(std::errc::timed_out), true}}},
                                 now_);
                break;
            case 5:
                if (line != lines_.end())
                    say(line->first, input.take(input.take<std::uint16_t>() % 2000));
                break;
            case 6:
                if (line != lines_.end()) say_signed(line->first, line->second, input);
                break;
            default:
                if (line != lines_.end()) manager_.on_closed(line->first, {}, now_);
        }
        manager_.on_time(now_);
    }

private:
    struct Line {
        const Record* peer = nullptr;
        bool connecting = false;
        Hello hello{};
        Nonce challenge{};
        Step last{};  // From either end.
    };

    static Step next_step(const Line& line) {
        if (line.last == Step::hello || line.last == Step::wait) return Step::challenge;
        return Step(std::uint8_t(line.last) + 1);
    }

    void say(ConnectionId id, Bytes bytes) {
        if (std::exchange(lines_.at(id).connecting, false)) return manager_.on_connected(id, now_);
        while (const std::size_t size = std::min(manager_.wanted(id), bytes.size())) {
            require(manager_.wanted(id) <= most_padding);
            manager_.on_bytes(id, bytes.first(size), now_);
            bytes = bytes.subspan(size);
        }
    }

    void say_signed(ConnectionId id, Line& line, Input& input) {
        // Most values mean what an honest peer would say, or no handshake would ever get far.
        const auto fields = input.take<std::array<std::uint8_t, 7>>();
        Packet packet{.step = fields[0] < 240 ? next_step(line) : Step(fields[0] - 240),
                      .refusal = Refusal(fields[1]),
                      .generation = fields[2],
                      .padding = std::uint16_t(fields[3] < 240 ? 0 : (fields[3] - 240) * 700),
                      .rail = RailNumber(fields[4] % 4 - 1),
                      .purpose = Purpose(fields[5] % 4)};
        line.last = packet.step;
        const bool is_hello = packet.step == Step::hello;
        if (is_hello) {
            line.hello = {
                {{"job"}, line.peer->name.rank + (fields[6] >> 6U)}, {{"job"}, 1}, {"tcp"}, {}};
            if ((fields[6] & 1U) != 0)
                std::ranges::copy(input.take(offsetof(Hello, to)),
                                  reinterpret_cast<std::byte*>(&line.hello));
            std::ranges::copy(bytes_of(line.hello), packet.body.begin());
        }
        const struct {
            Hello hello;
            Nonce challenge;
            Packet packet;
        } transcript{line.hello, line.challenge, packet};
        crypto_auth(packet.signature.data(), reinterpret_cast<const unsigned char*>(&transcript),
                    sizeof transcript,
                    (is_hello ? manager_.settings().self : *line.peer).key.data());
        has_signed_ |= !is_hello;
        say(id, bytes_of(packet));
    }

    std::error_code dial(ConnectionId id, const Route& route) override {
        lines_[id] = {&peers_[route.address.bytes[3] / 2], true};
        return {};
    }
    std::error_code send(ConnectionId id, const Packet& packet) override {
        Line& line = lines_.at(id);
        line.last = packet.step;
        if (packet.step == Step::hello)
            std::memcpy(&line.hello, packet.body.data(), sizeof line.hello);
        if (packet.step == Step::challenge)
            std::memcpy(&line.challenge, packet.body.data(), sizeof line.challenge);
        return {};
    }
    void hang_up(ConnectionId id) override { lines_.erase(id); }
    void establish(ConnectionId id, const Peer& peer) override {
        has_linked_[peer.name.rank / 2] = true;
        require(has_signed_ && lines_.erase(id) == 1);
    }
    void establish_lane(ConnectionId id, const Peer& peer, LaneName lane) override {
        require(lane.rail < peer.rails.size());
        establish(id, peer);
    }
    void look_up(const Name& name) override { require(name.job == "job" && name.rank < 3); }
    void unlink(const Peer&) override {}
    void give_up(const Peer&) override {}
    void report_rail(const Peer&, const Rail&, RailEvent event) override {
        require((rails_down_ += event == RailEvent::down ? 1 : -1) >= 0);
    }

    Time now_{};
    // One leads, one follows.
    std::array<Record, 2> peers_{settings_of(0).self, settings_of(2).self};
    std::map<ConnectionId, Line> lines_;
    std::array<bool, 2> has_linked_{};
    bool has_signed_ = false;
    int rails_down_ = 0;
    ConnectionManager manager_{settings_of(1), *this};
};

}  // namespace
}  // namespace ferry::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    ferry::test::Caller caller;
    for (ferry::test::Input input(data, size); !input.rest.empty();) caller.act(input);
    return 0;
}
