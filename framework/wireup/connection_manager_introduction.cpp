// How two contexts that have no modex exchange their records. One dials the other's ferry_address,
// with the same retries and patience as for a link. From then on, all is as with a modex.
#include "framework/net/contact_address.hpp"
#include "framework/net/keys.hpp"
#include "framework/wireup/connection_manager.hpp"

namespace ferry::wireup {

void ConnectionManager::on_command(Peer& peer, const CmCommand::AddAddress& added, Time /*now*/) {
    if (peer.record) return;
    peer.record = net::ContactAddress::decode(added.address).value().partial_record();
    peer.needs_introduction = true;
}

// Such a context listens on a Unix socket whatever its components, and every network component
// begins its links over TCP.
std::vector<net::Route> ConnectionManager::introduction_routes(const net::ModexRecord& peer) const {
    if (peer.host == settings_.self.host)
        return {{.transport = {"local", Reach::host}, .socket_name = peer.socket_name}};
    return net::rank_routes({{"tcp", Reach::network}}, settings_.nics, settings_.self, peer);
}

void ConnectionManager::send_introduction(PendingConnection& conn, Time now) {
    const std::vector<std::byte> sealed = net::seal(settings_.self, conn.peer->record->key);
    conn.handshake.set_padding(sealed.size());
    send(conn, conn.handshake.make_hello(), now, sealed);
}

// The hello's signature has shown that the dialer was given this context's address.
void ConnectionManager::answer_introduction(PendingConnection& conn, Time now) {
    const net::ModexRecord& self = settings_.self;
    auto record =
        settings_.has_modex ? std::nullopt : net::unseal(conn.handshake.sealed_record(), self.key);
    if (!record || record->name != conn.handshake.dialer() || record->name == self.name ||
        !net::ContactAddress::name_follows_from_key(*record))
        return close_failed(conn, {Outcome::Cause::bad_handshake}, now);
    const std::vector<std::byte> sealed = net::seal(self, self.key);
    conn.handshake.set_padding(sealed.size());
    if (!send(conn, conn.handshake.make_challenge(record->key, 0), now, sealed)) return;
    hang_up(conn);
    Peer& peer = peer_named(record->name);
    on_introduced(peer, std::move(*record), now);
}

void ConnectionManager::finish_introduction(PendingConnection& conn, Time now) {
    Peer& peer = *conn.peer;
    auto record = net::unseal(conn.handshake.sealed_record(), peer.record->key);
    if (!record || record->name != peer.name || record->key != peer.record->key)
        return close_failed(conn, {Outcome::Cause::bad_handshake}, now);
    if (conn.route->transport.reach == Reach::network)
        hosts_[record->host].linked_at(conn.route->address);
    on_introduced(peer, std::move(*record), now);
}

void ConnectionManager::on_introduced(Peer& peer, net::ModexRecord record, Time now) {
    const bool is_new = !peer.has_whole_record() && peer.state != Peer::State::ended;
    if (is_new) {
        peer.history.since = now;  // The link gets a timeout of its own.
        adopt_record(peer, std::move(record), now);
    }
    on_command(peer.name, CmCommand::AddJob{peer.name.rank + 1}, now);
}

}  // namespace ferry::wireup
