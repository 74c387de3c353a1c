// The verbose message that says which route a link uses, and why each of the others was passed
// over. It is built on the progress thread.
#pragma once

#include "framework/mca/components.hpp"
#include "framework/wireup/peer.hpp"

namespace ferry::wireup {

/// Call this just before the link is established on `socket`. `dialed` is empty if the peer dialed.
help::Text explain_choice(const Peer& peer, const std::optional<net::Route>& dialed,
                          const Descriptor& socket, const CmSettings& settings,
                          const mca::Components& components);

}  // namespace ferry::wireup
