#include "framework/wireup/wireup.hpp"

#include "framework/wireup/choice.hpp"
#include "framework/wireup/diagnosis.hpp"

namespace ferry::wireup {
namespace {

using namespace std::chrono_literals;

// Enough to drain a backlog in a few turns, while the tick and other sockets still get theirs.
constexpr int accepts_per_turn = 64;
// A listener that cannot accept stays readable. It rests this long, so as not to spin.
constexpr Duration rest_without_descriptors = 100ms;

bool is_shortage(int error) {
    return error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM;
}

bool ran_out_of_memory(const Race& race) {
    return std::ranges::any_of(race.runners(), [](const Race::Runner& each) {
        return each.outcome.cause == Outcome::Cause::system && each.outcome.lacked_memory();
    });
}

}  // namespace

Wireup::Wireup(Surroundings surroundings, Switchboard::Settings settings,
               std::vector<Descriptor>&& listeners)
    : around_(std::move(surroundings)),
      switchboard_(std::move(settings), *this),
      timer_(around_.loop, [this] { settle(); }) {
    for (Descriptor& socket : listeners) {
        const int number = socket.get();
        const auto on_ready = [this, number] { accept_from(listeners_.at(number)); };
        listeners_.try_emplace(number, std::move(socket), around_.loop, on_ready)
            .first->second.ready.when_readable(number);
    }
    keep_a_reserve();
    for (const mca::Candidate* each : around_.components.in_use())
        watch_events_of(*each->component);
}

void Wireup::watch_events_of(Component& component) {
    if (component.event_descriptor() < 0) return;
    const auto take = [this, &component, place = std::ptrdiff_t(device_events_.size())] {
        component.take_events();
        if (component.event_descriptor() < 0) return;
        std::next(device_events_.begin(), place)->when_readable(component.event_descriptor());
    };
    device_events_.emplace_back(around_.loop, take).when_readable(component.event_descriptor());
}

void Wireup::accept_from(Socket& listener) {
    listener.ready.when_readable(listener.descriptor.get());
    bool accepted = false;
    for (int turn = 0; turn < accepts_per_turn; ++turn) {
        SocketAddress source;
        Descriptor socket = Descriptor::open([&] {
            return accept4(listener.descriptor.get(), source.get(), &source.size,
                           SOCK_NONBLOCK | SOCK_CLOEXEC);
        });
        const std::error_code error = socket ? std::error_code() : last_error();
        if (socket) {
            const ConnectionId id =
                switchboard_.on_accepted(Address::of(source.get()), !keep_a_reserve(), now());
            track(id, std::move(socket));
            serve(id);
            accepted = true;
        } else if (!is_shortage(error.value()) || accepted) {
            break;  // A shortage is reported even when nobody is waiting. The next turn will tell.
        } else if (!make_room_to_accept(error)) {
            listener.ready.after(rest_without_descriptors);
            break;
        }
    }
    settle();
}

bool Wireup::keep_a_reserve() {
    if (!reserve_) reserve_ = open_socket(AF_UNIX);
    return bool(reserve_);
}

bool Wireup::make_room_to_accept(std::error_code error) {
    if (switchboard_.evict_stranger(now())) return true;
    if (!std::exchange(reported_shortage_, true))
        around_.log.say(help::render("cannot-accept", {{"error", describe(error)}}));
    return bool(std::exchange(reserve_, {}));
}

Wireup::Connection& Wireup::track(ConnectionId id, Descriptor socket) {
    const auto on_ready = [this, id] {
        serve(id);
        settle();
    };
    return connections_.try_emplace(id, std::move(socket), around_.loop, on_ready).first->second;
}

void Wireup::serve(ConnectionId id) {
    if (Connection& connection = connections_.at(id); std::exchange(connection.connecting, false)) {
        if (const auto error = connect_result(connection.descriptor)) {
            return switchboard_.on_closed(id, error, now());
        }
        switchboard_.on_connected(id, now());
    }
    while (const std::size_t wanted = switchboard_.wanted(id)) {
        Connection& connection = connections_.at(id);
        std::array<std::byte, most_filler> buffer;  // Not zeroed: only what is filled in is used.
        Received received = receive_some(connection.descriptor, std::span(buffer).first(wanted));
        if (received.error == std::errc::resource_unavailable_try_again) {
            return connection.ready.when_readable(connection.descriptor.get());
        }
        if (received.error || received.size == 0) {
            return switchboard_.on_closed(id, received.error, now());
        }
        if (received.passed) connection.passed = std::move(received.passed);
        switchboard_.on_bytes(id, std::span(buffer).first(received.size), now());
    }
}

void Wireup::settle() {
    keep_a_reserve();
    switchboard_.on_time(now());
    if (!told_settled_ && switchboard_.is_settled()) {
        told_settled_ = true;
        around_.tell({{}, News::Settled{}});
    }
    const Time next = switchboard_.next_event();
    const Duration sleep = clock_.sleep_until(next, now());
    next == never ? timer_.cancel() : timer_.after(sleep);
}

std::error_code Wireup::dial(ConnectionId id, const Route& route) {
    Descriptor socket;
    if (const auto error = start_connect(route, socket)) return error;
    Connection& connection = track(id, std::move(socket));
    connection.connecting = route.carrier.reach == Reach::network;
    connection.route = route;
    connection.connecting ? connection.ready.when_writable(connection.descriptor.get())
                          : connection.ready.when_readable(connection.descriptor.get());
    return {};
}

std::error_code Wireup::send(ConnectionId id, const Packet& packet) {
    Connection& connection = connections_.at(id);
    return send_packet(connection.descriptor, packet, std::exchange(connection.to_pass, {}));
}

RoundTrip Wireup::round_trip(ConnectionId id) {
    return round_trip_of(connections_.at(id).descriptor);
}

bool Wireup::can_spare_descriptor(ConnectionId id) {
    return is_far_below_limit(connections_.at(id).descriptor);
}

// Null if memory has run out.
Joint* Wireup::joint_of(Connection& connection, const Carrier& carrier, bool leads) {
    for (const mca::Candidate* candidate : around_.components.in_use()) {
        if (candidate->name() == carrier.name) connection.candidate = candidate;
    }
    if (!connection.joint) connection.joint = connection.candidate->component->join(leads);
    return connection.joint.get();
}

std::error_code Wireup::greet(ConnectionId id, const Carrier& carrier, bool leads,
                              GreetingBytes& mine) {
    Connection& connection = connections_.at(id);
    Joint* joint = joint_of(connection, carrier, leads);
    if (joint == nullptr) return make_error_code(std::errc::not_enough_memory);
    Greeting greeting;
    const std::error_code error = joint->greet(greeting);
    mine = greeting.bytes;
    connection.to_pass = std::move(greeting.descriptor);
    return error;
}

std::error_code Wireup::meet(ConnectionId id, const Carrier& carrier, bool leads,
                             const GreetingBytes& theirs) {
    Connection& connection = connections_.at(id);
    Joint* joint = joint_of(connection, carrier, leads);
    if (joint == nullptr) return make_error_code(std::errc::not_enough_memory);
    return joint->meet({theirs, std::move(connection.passed)});
}

void Wireup::establish(ConnectionId id, const Peer& peer) {
    const Connection& connection = connections_.at(id);
    const std::string& component = connection.candidate->name();
    if (around_.log.is_verbose()) {
        around_.log.say(explain_choice(peer, connection.route, connection.descriptor, settings(),
                                       around_.components));
    }
    around_.tell({peer.name, News::Linked{finish(id), peer.generation, component.c_str(), who(peer),
                                          peer.tracks.size(), peer.main_rail,
                                          peer.carrier->uses_socket, peer.may_move}});
}

void Wireup::establish_lane(ConnectionId id, const Peer& peer, LaneName lane) {
    around_.log.detail(help::render(
        "lane-made",
        {{"peer", who(peer)}, {"address", peer.tracks[lane.rail].rail.theirs.address.text()}}));
    around_.tell({peer.name, News::LaneMade{finish(id), lane}});
}

Link Wireup::finish(ConnectionId id) {
    const auto taken = connections_.extract(id);
    Connection& connection = taken.mapped();
    connection.ready.cancel();
    if (connection.candidate->reach() == Reach::network) keep_alive(connection.descriptor);
    return connection.joint->finish(std::move(connection.descriptor));
}

void Wireup::give_up(const Peer& peer) {
    Status status = peer.history.was_linked ? FERRY_PEER_LOST : FERRY_UNREACHABLE;
    if (peer.ending == Peer::Ending::closed) status = FERRY_CLOSED;
    if (peer.ending == Peer::Ending::no_link && ran_out_of_memory(*peer.race))
        status = FERRY_NO_RESOURCES;
    help::Text why = diagnose(peer, settings(), around_.selection, now());
    around_.tell({peer.name, News::Ended{status, std::move(why)}});
}

void Wireup::note_retry(const Peer& peer, const Route& route, const Outcome& outcome) {
    if (outcome.refusal == Refusal::superfluous) return;
    around_.log.detail(help::render("attempt-failed", {{"peer", who(peer)},
                                                       {"component", route.carrier.name},
                                                       {"route", route.text()},
                                                       {"outcome", describe(outcome)}}));
    around_.tell({peer.name, News::Retried{}});
}

void Wireup::note_turned_away(const Peer* peer, bool is_stranger,
                              const std::optional<Address>& source, const Outcome& outcome) {
    const bool refused =
        outcome.cause == Outcome::Cause::impostor ||
        (outcome.cause == Outcome::Cause::refused && outcome.refusal != Refusal::superfluous);
    if (!is_stranger && !refused) return;  // The peer has dropped a dial that it did not need.
    const help::Text from = source ? help::Text::escape(source->text()) : help::render("this-host");
    around_.log.detail(
        help::render("turned-away", {{"source", from}, {"outcome", describe(outcome)}}));
    if (peer != nullptr) {
        around_.tell({peer->name, News::TurnedAway{}});
    } else if (is_stranger) {
        strangers_.fetch_add(1, std::memory_order_relaxed);
    }
}

void Wireup::note_foreign_source(const Peer& peer, const Address& source) {
    around_.log.detail(
        help::render("foreign-source", {{"peer", who(peer)}, {"source", source.text()}}));
}

help::Text Wireup::who(const Peer& peer) const {
    return describe(peer, settings().self.name);
}

}  // namespace ferry::wireup
