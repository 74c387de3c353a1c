#include "tests/unit/simulation.hpp"

#include <list>

#include "tests/support/pattern.hpp"
#include "tests/support/quiet_cm_io.hpp"

namespace ferry::test {
namespace {

using namespace std::chrono_literals;
using wireup::CmCommand;
using wireup::ConnectionId;

const std::error_code reset = make_error_code(std::errc::connection_reset);

struct End {
    enum class Owner { nobody_yet, connection_manager, session, ghost, closed };

    Owner owner = Owner::nobody_yet;
    ConnectionId id = 0;
    std::deque<std::byte> incoming{};
    bool knows_of_cut = false;
    bool wrote_since_cut = false;
};
using Owner = End::Owner;

struct Connection {
    std::size_t dialer;
    std::array<End, 2> ends{};  // By rank.
    bool cut = false;
};

struct Network {
    // Takes up to `most` bytes that have arrived. A cut loses what is on its way, and one end may
    // not learn of it until it writes.
    Stream::Moved read(Connection& connection, std::size_t rank, std::byte* into,
                       std::size_t most) {
        End& end = connection.ends[rank];
        if (connection.cut)
            return {0, end.knows_of_cut || end.wrote_since_cut ? reset : std::error_code()};
        if (end.incoming.empty()) {
            return {0,
                    connection.ends[1 - rank].owner == Owner::closed ? reset : std::error_code()};
        }
        std::size_t size = std::min({most, end.incoming.size(), piece()});
        const bool cut_is_next = outcome.cuts < scenario.cuts.size();
        if (cut_is_next) size = std::min(size, scenario.cuts[outcome.cuts] - outcome.carried);
        std::copy_n(end.incoming.begin(), size, into);
        end.incoming.erase(end.incoming.begin(), end.incoming.begin() + std::ptrdiff_t(size));
        outcome.carried += size;
        if (cut_is_next && size == 0) {
            ++outcome.cuts;
            connection.cut = true;
            const auto who = random() % 3;
            connection.ends[0].knows_of_cut = who != 0;
            connection.ends[1].knows_of_cut = who != 1;
        }
        ++activity;
        return {size};
    }

    void write(Connection& connection, std::size_t rank, Bytes bytes) {
        connection.ends[rank].wrote_since_cut = connection.cut;
        auto& incoming = connection.ends[1 - rank].incoming;
        incoming.insert(incoming.end(), bytes.begin(), bytes.end());
        ++activity;
    }

    std::size_t piece() { return random() % 3 == 0 ? 1 + random() % 20 : 100'000; }

    const Scenario& scenario;
    std::mt19937 random{scenario.seed};
    Outcome outcome{};
    std::list<Connection> connections{};
    Time now{};
    std::size_t activity = 0;
};

class SimulatedStream final : public Stream {
public:
    SimulatedStream(Network& network, Connection& connection, std::size_t rank)
        : network_(network), connection_(connection), rank_(rank) {
        connection.ends[rank].owner = Owner::session;
    }
    SimulatedStream(const SimulatedStream&) = delete;
    SimulatedStream& operator=(const SimulatedStream&) = delete;
    ~SimulatedStream() override { connection_.ends[rank_].owner = Owner::closed; }

    Moved write(std::span<const iovec> pieces) noexcept override {
        const std::size_t size = std::min(pieces[0].iov_len, network_.piece());
        network_.write(connection_, rank_, {static_cast<std::byte*>(pieces[0].iov_base), size});
        return {size};
    }
    Moved read(std::span<const iovec> pieces) noexcept override {
        Moved total;
        for (const iovec& piece : pieces) {
            const Moved moved = network_.read(
                connection_, rank_, static_cast<std::byte*>(piece.iov_base), piece.iov_len);
            if (total.bytes == 0) total.error = moved.error;
            total.bytes += moved.bytes;
            if (moved.bytes < piece.iov_len) break;
        }
        return total;
    }
    [[nodiscard]] int descriptor() const noexcept override { return -1; }
    Health health() noexcept override { return Health::idle; }
    [[nodiscard]] std::chrono::microseconds round_trip() const noexcept override { return {}; }

private:
    Network& network_;
    Connection& connection_;
    std::size_t rank_;
};

wireup::CmSettings settings_of(std::uint32_t rank, const Scenario& scenario) {
    std::vector<net::Nic> nics;
    for (std::size_t net = 1; net <= scenario.addresses; ++net) {
        const std::string subnet =
            "10." + std::to_string(net) + ".0." + std::to_string(rank + 1) + "/24";
        nics.push_back({"eth", 1, net::Subnet::parse(subnet).value()});
    }
    const net::ModexRecord record{
        .name = {"job", rank},
        .host = {"boot", rank},
        .key = {std::uint8_t(rank + 1)},
        .components = {"tcp"},
        .addresses =
            addresses_to_publish(scenario.hidden == int(rank) ? std::vector<net::Nic>() : nics)};
    return {record, {{"tcp", Reach::network}}, nics, {30s}, false, scenario.seed + rank};
}

class Rank final : wireup::QuietCmIo, Receiver {
public:
    Rank(Network& network, std::uint32_t rank)
        : Receiver(listening_),
          network_(network),
          rank_(rank),
          peer_{"job", 1 - rank},
          manager_(settings_of(rank, network.scenario), *this) {
        manager_.execute({{"job"}, CmCommand::AddJob{2}}, network.now);
        if (network.scenario.messages[rank] > 0)
            manager_.execute({peer_, CmCommand::Connect{}}, network.now);
    }

    [[nodiscard]] Time next_event() const { return manager_.next_event(); }

    // Does one of the things that could happen next, or tries each of them.
    void step(bool everything) {
        const auto picks = [&] { return everything || network_.random() % 3 == 0; };
        if (asked_ && picks()) answer_lookup();
        for (Connection& connection : network_.connections) {
            if (picks()) serve(connection);
        }
        if (!links_.empty() && picks()) adopt_link();
        listening_ = picks();
        if (generation_ > 0 && picks()) use_session();
        manager_.on_time(network_.now);
    }

private:
    void answer_lookup() {
        asked_ = false;
        ++network_.activity;
        const auto record = settings_of(peer_.rank, network_.scenario).self.encode();
        manager_.execute(
            {peer_, CmCommand::RecordArrived{network_.random() % 3 == 0 ? std::vector<std::byte>()
                                                                        : record}},
            network_.now);
    }

    void serve(Connection& connection) {
        End& end = connection.ends[rank_];
        if (end.owner == Owner::nobody_yet &&
            network_.scenario.firewalled != int(1 - connection.dialer)) {
            const bool dialed = connection.dialer == rank_;
            end.owner = Owner::connection_manager;
            ++network_.activity;
            if (dialed) return manager_.on_connected(end.id, network_.now);
            const auto source = settings_of(peer_.rank, network_.scenario).nics[0].subnet.address;
            end.id = manager_.on_accepted(source, false, network_.now);
            by_id_[end.id] = &connection;
        }
        if (end.owner != Owner::connection_manager) return;
        std::array<std::byte, sizeof(wireup::Packet)> buffer{};
        const auto moved = network_.read(connection, rank_, buffer.data(), manager_.wanted(end.id));
        if (moved.error) manager_.on_closed(end.id, moved.error, network_.now);
        if (moved.bytes > 0) manager_.on_bytes(end.id, {buffer.data(), moved.bytes}, network_.now);
    }

    void adopt_link() {
        ++network_.activity;
        if (const auto last = session_.close_cause()) report_end(*last);
        if (links_.front().second == nullptr) {
            session_.detach_stream();
            return links_.pop_front();
        }
        generation_ = links_.front().first;
        session_.attach_stream(std::move(links_.front().second), generation_);
        has_asked_to_resume_ = false;
        links_.pop_front();
        network_.outcome.links = std::max(network_.outcome.links, ++adopted_);
    }

    void report_end(const LinkBreak& cause) {
        network_.outcome.suspensions += session_.is_suspended() ? 1U : 0U;
        session_.is_suspended() && session_.is_resumed()
            ? manager_.execute({peer_, CmCommand::LinkSuspended{generation_}}, network_.now)
            : manager_.execute({peer_, CmCommand::LinkBroke{generation_, cause}}, network_.now);
    }

    void suspend_or_resume() {
        if (session_.has_stream() && !session_.is_suspended() &&
            suspends_ < network_.scenario.suspends && network_.random() % 4 == 0) {
            ++suspends_;
            session_.suspend();
        }
        if (session_.is_suspended() && !session_.has_stream() && session_.needs_stream() &&
            !std::exchange(has_asked_to_resume_, true)) {
            ++network_.activity;
            manager_.execute({peer_, CmCommand::Connect{}}, network_.now);
        }
    }

    void use_session() {
        const std::uint64_t until =
            std::min(sent_ + 1 + network_.random() % 3, network_.scenario.messages[rank_]);
        for (; sent_ < until; ++sent_) {
            const auto message = pattern(mixed_size(sent_, network_.scenario.largest), sent_);
            std::byte* room = session_.reserve(message.size());
            if (room == nullptr) break;
            std::copy(message.begin(), message.end(), room);
            session_.commit(Tag(sent_), message.size());
        }
        if (posted_.size() < network_.scenario.packets) post_packet();
        if (session_.poll(*this)) ++network_.activity;
        if (network_.random() % 8 == 0) session_.housekeeping();
        if (const auto broke = session_.broken()) {
            report_end(*broke);
            session_.detach_stream();
            ++network_.activity;
        }
        suspend_or_resume();
    }

    [[nodiscard]] std::size_t payload_size(std::uint64_t number) const {
        return number % 2 == 0 ? number + 3 : network_.scenario.largest + number;
    }

    // Some payloads are withdrawn and overwritten at once, as when their region is released.
    void post_packet() {
        const std::uint64_t number = posted_.size();
        auto& payload = posted_.emplace_back(pattern(payload_size(number), number));
        RmaTransport& rma = *session_.rma_transport();
        if (rma.post(pattern(16, number), payload, &payload, {}) == Sent::no_room)
            return posted_.pop_back();
        ++network_.activity;
        if (network_.random() % 2 == 0 && rma.stop_using(&payload, payload))
            std::fill(payload.begin(), payload.end(), std::byte{});
    }

    void deliver(Tag tag, Bytes message) noexcept override {
        const std::uint64_t number = network_.outcome.received[rank_]++;
        network_.outcome.last_delivery = network_.now;
        const bool right = tag == Tag(number) &&
                           reinterpret_cast<std::uintptr_t>(message.data()) % 8 == 0 &&
                           matches(message, mixed_size(number, network_.scenario.largest), number);
        if (!right) ++network_.outcome.wrong;
    }
    std::byte* rx_buffer_for(Bytes /*packet*/, std::size_t size,
                             std::size_t /*ahead*/) noexcept override {
        payload_.resize(size);
        return payload_.data();
    }
    void rx_done(Bytes packet, bool intact) noexcept override {
        const std::uint64_t number = packets_received_++;
        const bool right =
            intact && matches(packet, 16, number) &&
            matches(Bytes(payload_).first(payload_size(number)), payload_size(number), number);
        if (!right) ++network_.outcome.wrong;
        ++network_.outcome.packets;
    }
    void ended(std::error_code /*error*/) noexcept override { network_.outcome.gave_up = true; }

    void look_up(const Name& /*name*/) override { asked_ = true; }
    std::error_code dial(ConnectionId id, const net::Route& /*route*/) override {
        by_id_[id] = &network_.connections.emplace_back(Connection{rank_});
        by_id_[id]->ends[rank_].id = id;
        ++network_.activity;
        return {};
    }
    std::error_code send(ConnectionId id, const wireup::Packet& packet,
                         Bytes /*padding*/) override {
        network_.write(*by_id_.at(id), rank_, bytes_of(packet));
        if (packet.reject_reason == wireup::RejectReason::superfluous)
            ++network_.outcome.superfluous;
        if (packet.step == wireup::Step::hello && network_.scenario.repeat_hellos) {
            Connection& repeat = network_.connections.emplace_back(Connection{rank_});
            repeat.ends[rank_].owner = Owner::ghost;
            network_.write(repeat, rank_, bytes_of(packet));
            ++network_.outcome.repeated_hellos;
        }
        return {};
    }
    void hang_up(ConnectionId id) override { by_id_.at(id)->ends[rank_].owner = Owner::closed; }
    void establish(ConnectionId id, const wireup::Peer& peer) override {
        links_.emplace_back(peer.generation,
                            std::make_unique<SimulatedStream>(network_, *by_id_.at(id), rank_));
    }
    void establish_lane(ConnectionId id, const wireup::Peer&, LaneName) override { hang_up(id); }
    void close_old_link(const wireup::Peer& /*peer*/) override { links_.emplace_back(0, nullptr); }
    void give_up(const wireup::Peer& /*peer*/) override { network_.outcome.gave_up = true; }

    bool listening_ = true;
    Network& network_;
    std::uint32_t rank_;
    Name peer_;
    wireup::ConnectionManager manager_;
    std::map<ConnectionId, Connection*> by_id_;
    bool asked_ = false;
    std::deque<std::pair<Generation, std::unique_ptr<Stream>>> links_;
    std::size_t adopted_ = 0;
    unsigned suspends_ = 0;
    bool has_asked_to_resume_ = false;
    Generation generation_ = 0;
    session::Session session_{{}};
    std::uint64_t sent_ = 0;
    std::deque<std::vector<std::byte>> posted_;
    std::vector<std::byte> payload_;
    std::uint64_t packets_received_ = 0;
};

}  // namespace

Outcome simulate(const Scenario& scenario) {
    Network network{scenario};
    Rank first(network, 0);
    Rank second(network, 1);
    while (!network.outcome.gave_up) {
        const std::size_t before = network.activity;
        for (const bool everything : {false, true}) {
            if (network.activity != before) break;
            first.step(everything);
            second.step(everything);
        }
        network.now += std::chrono::microseconds(network.random() % 3000);
        if (network.activity != before) continue;

        // All is quiet. Keepalives find a cut that nothing else has, or else time passes.
        bool found = false;
        for (Connection& connection : network.connections) {
            for (End& end : connection.ends) {
                if (connection.cut && end.owner == Owner::session)
                    found |= !std::exchange(end.knows_of_cut, true);
            }
            if (found) break;
        }
        const Time next = std::min(first.next_event(), second.next_event());
        if (next == never && !found) break;
        network.now = std::max(network.now, found ? std::min(next, network.now + 8s) : next);
    }
    return network.outcome;
}

}  // namespace ferry::test
