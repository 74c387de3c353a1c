#include "framework/wireup/explain/link_events.hpp"

#include <algorithm>

#include "framework/net/socket.hpp"
#include "framework/wireup/explain/diagnosis.hpp"

namespace ferry::wireup {
namespace {

using Kind = Event::Kind;

Event event_of(Kind kind, const Peer& peer, LinkEnds link, std::string cause = {}) {
    return {kind, peer.name.rank, peer.record ? peer.record->host_name : "", std::move(link),
            std::move(cause)};
}

// These turn a peer of the job away in the normal course of things.
bool is_expected(RejectReason reason) {
    return reason == RejectReason::closed || reason == RejectReason::unusable;
}

}  // namespace

LinkEnds LinkEvents::ends_of(const net::Rail& rail) const {
    return {rail.fabric ? settings_.self.fabric.component : "", interface_of(rail, settings_),
            rail.our_name(), rail.their_name()};
}

LinkEvents::OpenFault LinkEvents::begin(Event event, Kind ends_as) {
    log_.record(event);
    event.kind = ends_as;
    return {std::move(event)};
}

void LinkEvents::end(OpenFault fault) {
    fault.event.lasted = Clock::now() - fault.since;
    fault.event.time = std::chrono::system_clock::now();
    log_.record(std::move(fault.event));
}

void LinkEvents::end(std::optional<OpenFault>& fault) {
    if (fault) end(*std::exchange(fault, std::nullopt));
}

// An address that never worked is no fault, since a host may have many that lead nowhere.
void LinkEvents::on_linked(const Peer& peer, const Descriptor& socket) {
    if (!log_.has_events() || peer.transport->reach != Reach::network) return;
    PeerFaults& faults = peers_[peer.name];
    const std::optional<net::Address> ours = net::local_address(socket);
    const std::optional<net::Address> theirs = net::remote_address(socket);
    const auto nic = std::ranges::find(settings_.nics, ours,
                                       [](const net::Nic& each) { return each.subnet.address; });
    const LinkEnds tcp{peer.transport->name, nic == settings_.nics.end() ? "" : nic->device(),
                       ours ? ours->text() : "", theirs ? theirs->text() : ""};
    if (const auto dial = faults.dials.find(tcp.peer_address);
        dial != faults.dials.end() && !faults.broken) {
        dial->second.event.link = tcp;
        end(std::move(dial->second));
    }
    faults.dials.clear();
    end(faults.broken);
    const RailNumber rail = peer.rails.main_rail();
    faults.link = peer.rails.is_on_fabric(rail) ? ends_of(peer.rails[rail]) : tcp;
}

void LinkEvents::on_break(const Peer& peer, const LinkBreak& cause) {
    if (!log_.has_events()) return;
    PeerFaults& faults = peers_[peer.name];
    Event event = event_of(Kind::link_break, peer, faults.link, cause.error.message());
    event.is_stall = is_stall(cause.error);
    faults.broken = begin(std::move(event), Kind::resume);
}

void LinkEvents::on_recovered(const Peer& peer) {
    if (!log_.has_events()) return;
    peers_[peer.name].dials.clear();
    end(peers_[peer.name].broken);
}

void LinkEvents::on_rail(const Peer& peer, const net::Rail& rail, RailEvent event) {
    if (!log_.has_events()) return;
    auto& rails = peers_[peer.name].rails;
    if (event == RailEvent::failed) {
        const std::string cause =
            rail.fabric ? peer.fabric_fault : describe(Outcome{Outcome::Cause::no_answer}).str();
        rails.insert_or_assign(
            rail.our_name(),
            begin(event_of(Kind::link_lost, peer, ends_of(rail), cause), Kind::link_returned));
    } else if (event == RailEvent::proven) {
        if (auto fault = rails.extract(rail.our_name())) end(std::move(fault.mapped()));
    }
}

void LinkEvents::on_fallback(const Peer& peer, const std::string& from, const help::Text& why) {
    if (!log_.has_events()) return;
    peers_[peer.name].fallback =
        begin(event_of(Kind::fallback, peer, {from}, why.str()), Kind::fallback_ended);
}

void LinkEvents::on_fallback_ended(const Peer& peer) {
    if (log_.has_events()) end(peers_[peer.name].fallback);
}

void LinkEvents::on_dial_failed(const Peer& peer, const net::Route& route, const Outcome& outcome) {
    const bool is_fault =
        outcome.host_is_silent() || outcome.found_no_listener() ||
        (outcome.cause == Outcome::Cause::rejected && !is_expected(outcome.reject_reason));
    if (!log_.has_events() || !is_fault || peer.state != Peer::State::dialing) return;
    peers_[peer.name].dials.try_emplace(
        route.address.text(),
        OpenFault{event_of(Kind::refusal, peer, {}, describe(outcome).str())});
}

void LinkEvents::on_refused(const Peer* peer, const std::optional<net::Address>& source,
                            const Outcome& outcome) {
    if (!log_.has_events() || is_expected(outcome.reject_reason)) return;
    Event event = peer != nullptr ? event_of(Kind::refusal, *peer, {}) : Event{Kind::refusal};
    event.cause = describe(outcome).str();
    if (source) event.link.peer_address = source->text();
    log_.record(std::move(event));
}

}  // namespace ferry::wireup
