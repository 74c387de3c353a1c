#include "framework/wireup/cm_driver.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include "framework/base/host_flag.hpp"
#include "framework/wireup/explain/diagnosis.hpp"

namespace ferry::wireup {
namespace {

using namespace std::chrono_literals;

// More would drain a listen backlog sooner, but delay timers and other sockets.
constexpr int accepts_per_event = 64;
// What has failed for lack of resources is tried again after this long, to avoid spinning.
constexpr Duration retry_delay = 100ms;
// About as long as an idle link takes to close.
constexpr Duration accept_delay = 2ms;

bool is_shortage(int error) {
    return error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM;
}

// It is no sign of any fault.
bool is_routine(const Outcome& outcome) {
    return outcome.reject_reason == RejectReason::superfluous ||
           outcome.reject_reason == RejectReason::busy;
}

bool ran_out_of_memory(const Dialer& dialer) {
    return std::ranges::any_of(dialer.candidates(), [](const Dialer::Candidate& each) {
        return each.outcome.cause == Outcome::Cause::system && each.outcome.lacked_memory();
    });
}

}  // namespace

CmDriver::CmDriver(Dependencies dependencies, CmSettings settings,
                   std::vector<Descriptor>&& listeners)
    : deps_(std::move(dependencies)), connection_manager_(std::move(settings), *this) {
    commands_arrived_.when_readable(deps_.commands->posted.descriptor());
    for (Descriptor& socket : listeners) {
        const int number = socket.get();
        const auto on_ready = [this, number] { accept_from(listeners_.at(number)); };
        listeners_.try_emplace(number, std::move(socket), deps_.loop, on_ready)
            .first->second.ready.when_readable(number);
    }
    keep_a_reserve();
    for (const mca::Candidate* each : deps_.components.in_use()) watch_events_of(*each->component);
}

void CmDriver::run_commands() {
    CmCommandQueue& commands = *deps_.commands;
    commands_arrived_.when_readable(commands.posted.descriptor());
    commands.posted.clear();
    if (stopping_.load(std::memory_order_relaxed)) return deps_.loop.stop();
    timer_.after({});  // If a command throws, the timers still run.
    commands.mailbox.collect(
        [this](const CmCommand& command) { connection_manager_.execute(command, now()); });
    run_timers();
}

void CmDriver::look_up(const Name& name) {
    deps_.modex.look_up(name, [name, weak = std::weak_ptr(deps_.commands)](Bytes bytes) {
        if (const auto commands = weak.lock())
            commands->post({name, CmCommand::RecordArrived{{bytes.begin(), bytes.end()}}});
    });
}

void CmDriver::inquire_about(const std::string& job) {
    deps_.modex.inquire_about(job, [job, commands = deps_.commands](std::uint32_t size) {
        commands->post({{job}, CmCommand::AddJob{size}});
    });
}

void CmDriver::watch_events_of(Component& component) {
    if (component.event_descriptor() < 0) return;
    const auto take = [this, &component, index = std::ptrdiff_t(device_events_.size())] {
        component.take_events();
        if (component.event_descriptor() < 0) return;
        std::next(device_events_.begin(), index)->when_readable(component.event_descriptor());
    };
    device_events_.emplace_back(deps_.loop, take).when_readable(component.event_descriptor());
}

void CmDriver::accept_from(Socket& listener) {
    listener.ready.when_readable(listener.descriptor.get());
    bool accepted = false;
    for (int i = 0; i < accepts_per_event; ++i) {
        if (connection_manager_.defers_accepts(now())) {
            listener.ready.after(accept_delay);
            break;
        }
        net::SocketAddress source;
        Descriptor socket = Descriptor::open([&] {
            return accept4(listener.descriptor.get(), source.get(), &source.size,
                           SOCK_NONBLOCK | SOCK_CLOEXEC);
        });
        const std::error_code error = socket ? std::error_code() : last_error();
        if (socket) {
            const ConnectionId id = connection_manager_.on_accepted(net::Address::of(source.get()),
                                                                    !keep_a_reserve(), now());
            track(id, std::move(socket));
            serve(id);
            accepted = true;
        } else if (!is_shortage(error.value()) || accepted) {
            break;  // accept() reports a shortage even when the backlog is empty.
        } else if (!make_room_to_accept(error)) {
            listener.ready.after(retry_delay);
            break;
        }
    }
    run_timers();
}

// A new descriptor has the lowest free number, so all below it are in use.
CmIo::Descriptors CmDriver::descriptors_left() {
    const Descriptor next = Descriptor::open(
        [this] { return fcntl(deps_.commands->posted.descriptor(), F_DUPFD_CLOEXEC, 0); });
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    const rlim_t kept = std::clamp<rlim_t>(limit.rlim_max / 64, 4, 64);
    if (!next || rlim_t(next.get()) + kept >= limit.rlim_max) return Descriptors::none;
    return rlim_t(next.get()) + 2 * kept >= limit.rlim_max ? Descriptors::only_for_accepts
                                                           : Descriptors::enough;
}

bool CmDriver::keep_a_reserve() {
    if (!reserve_) reserve_ = net::open_socket(AF_UNIX);
    return bool(reserve_);
}

bool CmDriver::make_room_to_accept(std::error_code error) {
    if (connection_manager_.evict_stranger(now())) return true;
    report_shortage(error);
    return bool(std::exchange(reserve_, {}));
}

void CmDriver::report_shortage(std::error_code error) {
    if (!std::exchange(reported_shortage_, true))
        deps_.log.say(help::render("cannot-accept", {{"error", describe(error)}}));
}

CmDriver::Connection& CmDriver::track(ConnectionId id, Descriptor socket) {
    const auto on_ready = [this, id] {
        serve(id);
        run_timers();
    };
    return connections_.try_emplace(id, std::move(socket), deps_.loop, on_ready).first->second;
}

void CmDriver::serve(ConnectionId id) {
    if (Connection& connection = connections_.at(id); std::exchange(connection.connecting, false)) {
        if (const auto error = net::connect_result(connection.descriptor)) {
            return connection_manager_.on_closed(id, error, now());
        }
        connection_manager_.on_connected(id, now());
    }
    while (const std::size_t wanted = connection_manager_.wanted(id)) {
        Connection& connection = connections_.at(id);
        std::array<std::byte, max_padding> buffer;  // Not zeroed: only what is filled in is used.
        Received received = receive_some(connection.descriptor, std::span(buffer).first(wanted));
        if (received.error == std::errc::resource_unavailable_try_again) {
            return connection.ready.when_readable(connection.descriptor.get());
        }
        if (received.error || received.size == 0) {
            return connection_manager_.on_closed(id, received.error, now());
        }
        if (received.passed) connection.passed = std::move(received.passed);
        connection_manager_.on_bytes(id, std::span(buffer).first(received.size), now());
    }
}

void CmDriver::run_timers() {
    timer_.after(retry_delay);  // In case what follows throws.
    keep_a_reserve();
    connection_manager_.on_time(now());
    if (!posted_close_done_ && connection_manager_.is_close_done()) {
        posted_close_done_ = true;
        deps_.post({{}, CmEvent::CloseDone{}});
    }
    const Time next = connection_manager_.next_event();
    const Duration sleep = clock_.sleep_until(next, now());
    next == never ? timer_.cancel() : timer_.after(sleep);
}

std::error_code CmDriver::dial(ConnectionId id, const net::Route& route) {
    Descriptor socket;
    if (const auto error = net::start_connect(route, socket)) return error;
    Connection& connection = track(id, std::move(socket));
    connection.connecting = route.transport.reach == Reach::network;
    connection.route = route;
    connection.connecting ? connection.ready.when_writable(connection.descriptor.get())
                          : connection.ready.when_readable(connection.descriptor.get());
    return {};
}

std::error_code CmDriver::send(ConnectionId id, const Packet& packet, Bytes padding) {
    const std::error_code error =
        send_whole(socket(id), bytes_of(packet), std::exchange(connections_.at(id).to_pass, {}));
    if (error || packet.padding == 0) return error;
    static constexpr std::array<std::byte, max_padding> zeros{};
    return send_whole(socket(id), padding.empty() ? Bytes(zeros).first(packet.padding) : padding,
                      {});
}

// Returns null if memory has run out.
Joint* CmDriver::joint_of(Connection& connection, const net::Transport& transport, bool leads) {
    for (const mca::Candidate* candidate : deps_.components.in_use()) {
        if (candidate->name() == transport.name) connection.component = candidate;
    }
    if (connection.joint) return connection.joint.get();
    const net::ModexRecord* peer = connection.peer_on_fabric;
    connection.joint = peer == nullptr
                           ? connection.component->component->join(leads)
                           : fabric().join(peer->fabric.address, leads, tcp_speed_with(*peer),
                                           connection.fabric_rail);
    return connection.joint.get();
}

std::error_code CmDriver::greet(ConnectionId id, const net::Transport& transport, bool leads,
                                GreetingBytes& mine) {
    Connection& connection = connections_.at(id);
    Joint* joint = joint_of(connection, transport, leads);
    if (joint == nullptr) return make_error_code(std::errc::not_enough_memory);
    Greeting greeting;
    const std::error_code error = joint->greet(greeting);
    mine = greeting.bytes;
    connection.to_pass = std::move(greeting.descriptor);
    return error;
}

std::error_code CmDriver::meet(ConnectionId id, const net::Transport& transport, bool leads,
                               const GreetingBytes& theirs) {
    Connection& connection = connections_.at(id);
    Joint* joint = joint_of(connection, transport, leads);
    if (joint == nullptr) return make_error_code(std::errc::not_enough_memory);
    return joint->meet({theirs, std::move(connection.passed)});
}

void CmDriver::establish(ConnectionId id, const Peer& peer) {
    const Connection& connection = connections_.at(id);
    const std::string& component = connection.component->name();
    if (deps_.log.is_verbose()) {
        deps_.log.detail(explain_choice(peer, connection.route, connection.descriptor, settings(),
                                        deps_.components));
    }
    events_.on_linked(peer, connection.descriptor);
    if (peer.generation == 1 && connection.component->reach() == Reach::network) ++network_peers_;
    const LinkInfo info{peer.generation, peer.rails.describe(local_job_name(self())),
                        peer.transport->capabilities, peer.rails.may_move()};
    deps_.post({peer.name, CmEvent::Linked{finish(id), component.c_str(), describe(peer, self()),
                                           info, peer.record->host_name}});
}

void CmDriver::establish_lane(ConnectionId id, const Peer& peer, LaneName lane) {
    deps_.log.detail(help::render("lane-made", {{"peer", describe(peer, self())},
                                                {"address", peer.rails[lane.rail].their_name()}}));
    deps_.post({peer.name, CmEvent::LaneEstablished{finish(id), lane}});
}

Link CmDriver::finish(ConnectionId id) {
    const auto taken = connections_.extract(id);
    Connection& connection = taken.mapped();
    connection.ready.cancel();
    if (connection.component->reach() == Reach::network)
        net::keep_alive(connection.descriptor, network_peers_);
    return connection.joint->finish(std::move(connection.descriptor));
}

void CmDriver::give_up(const Peer& peer) {
    Status status = peer.history.was_linked ? FERRY_PEER_LOST : FERRY_UNREACHABLE;
    if (peer.ending == Peer::Ending::closed) status = FERRY_CLOSED;
    const bool found_no_link = peer.ending == Peer::Ending::no_link;
    if (found_no_link && ran_out_of_memory(*peer.dialer)) status = FERRY_NO_RESOURCES;
    help::Text why = diagnose(peer, settings(), deps_.selection, now());
    const bool peer_may_live = found_no_link && !peer.dialer->seems_gone();
    deps_.post({peer.name, CmEvent::Ended{status, std::move(why), peer_may_live,
                                          peer.record ? peer.record->host_name : "",
                                          now() - peer.history.since}});
}

void CmDriver::report_retry(const Peer& peer, const net::Route& route, const Outcome& outcome) {
    if (is_routine(outcome)) return;
    events_.on_dial_failed(peer, route, outcome);
    deps_.log.detail(help::render("attempt-failed", {{"peer", describe(peer, self())},
                                                     {"component", route.transport.name},
                                                     {"route", route.text()},
                                                     {"outcome", describe(outcome)}}));
    deps_.post({peer.name, CmEvent::Retried{}});
}

void CmDriver::report_rejected(const Peer* peer, bool is_stranger,
                               const std::optional<net::Address>& source, const Outcome& outcome) {
    if (outcome.error == std::errc::too_many_files_open) report_shortage(outcome.error);
    const bool refused = outcome.cause == Outcome::Cause::bad_handshake ||
                         (outcome.cause == Outcome::Cause::rejected && !is_routine(outcome));
    if (!is_stranger && !refused) return;  // The peer has dropped a dial that it did not need.
    events_.on_refused(peer, source, outcome);
    const help::Text from = source ? help::Text::escape(source->text()) : help::render("this-host");
    deps_.log.detail(
        help::render("turned-away", {{"source", from}, {"outcome", describe(outcome)}}));
    if (peer != nullptr) {
        deps_.post({peer->name, CmEvent::Rejected{}});
    } else if (is_stranger) {
        strangers_.fetch_add(1, std::memory_order_relaxed);
    }
}

void CmDriver::report_transport(const Peer& peer, const net::Transport* before) {
    if (before != nullptr && before > peer.transport) return events_.on_fallback_ended(peer);
    if (const auto fallback = explain_fallback(peer, before, deps_.components)) {
        outages_.report_fallback(peer, fallback->from, fallback->why);
        events_.on_fallback(peer, fallback->from, fallback->why);
    }
}

void CmDriver::report_foreign_source(const Peer& peer, const net::Address& source) {
    deps_.log.detail(help::render("foreign-source",
                                  {{"peer", describe(peer, self())}, {"source", source.text()}}));
}

}  // namespace ferry::wireup
