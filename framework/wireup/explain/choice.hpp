// Puts into words how a link to a peer was made, and why not in any other way.
#pragma once

#include "framework/mca/components.hpp"
#include "framework/wireup/connection_manager.hpp"

namespace ferry::wireup {

/// For a peer whose link is about to be established on this socket. If this end has not `dialed`
/// it, the peer has.
help::Text explain_choice(const Peer& peer, const std::optional<net::Route>& dialed,
                          const Descriptor& socket, const ConnectionManager::Settings& settings,
                          const mca::Components& components);

}  // namespace ferry::wireup
