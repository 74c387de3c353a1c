// Builds the messages that say how a peer was reached, or why it could not be. Any thread may use
// it.
#pragma once

#include "framework/mca/components.hpp"
#include "framework/wireup/peer.hpp"

namespace ferry::wireup {

/// "rank 3 on node7", with the job only if it is not the speaker's.
help::Text describe(const Name& name, std::string_view host_name, const Name& speaker);
help::Text describe(const Peer& peer, const Name& speaker);
/// The name of this host's NIC or adapter.
std::string interface_of(const net::Rail& rail, const CmSettings& settings);
help::Text describe(const Outcome& outcome);
help::Text describe(std::error_code error);
help::Text describe(net::Omission::Reason reason);

/// One line for a peer that is overdue: who is awaited, why, and for how long.
help::Text describe_wait(const Peer& peer, const CmSettings& settings);
/// The whole message for a peer that has been given up. `selection` describes the `btl` setting.
help::Text diagnose(const Peer& peer, const CmSettings& settings, const help::Text& selection,
                    Time now);

/// The verbose message that says which route a link uses, and why each other was passed over.
/// Call this just before the link is established on `socket`. `dialed` is empty if the peer dialed.
help::Text explain_choice(const Peer& peer, const std::optional<net::Route>& dialed,
                          const Descriptor& socket, const CmSettings& settings,
                          const mca::Components& components);

struct Fallback {
    std::string from;
    help::Text why;
};
/// The better component that the peer's new transport stands in for, if there is one.
std::optional<Fallback> explain_fallback(const Peer& peer, const net::Transport* before,
                                         const mca::Components& components);

}  // namespace ferry::wireup
