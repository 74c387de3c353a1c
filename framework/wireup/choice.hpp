// Puts into words how a link to a peer was made, and why not in any other way.
#pragma once

#include "framework/mca/components.hpp"
#include "framework/wireup/switchboard.hpp"

namespace ferry::wireup {

/// For a peer whose link is about to be established. If this end has not `dialed` it, the peer has
/// dialed `ours`.
help::Text explain_choice(const Peer& peer, const std::optional<Route>& dialed,
                          const std::optional<Address>& ours, const Switchboard::Settings& settings,
                          const mca::Components& components);

}  // namespace ferry::wireup
