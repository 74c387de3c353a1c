// Logs lost rails, fallbacks to another component, and overdue peers. Each is logged once for a
// host, however many ranks and peers it affects. It runs on the progress thread.
#pragma once

#include <map>

#include "framework/base/log.hpp"
#include "framework/wireup/peer.hpp"

namespace ferry::wireup {

class Outages {
public:
    Outages(const CmSettings& settings, Log& log) : settings_(settings), log_(log) {}

    void report_rail(const Peer& peer, const net::Rail& rail, RailEvent event);
    void report_fallback(const Peer& peer, const std::string& from, const help::Text& why);
    void report_overdue(const Peer& peer);

private:
    /// The ranks of a host that see an outage each try to bind one abstract socket name, as a lock.
    /// Only the rank that gets it logs the outage.
    struct Outage {
        unsigned peers = 0;
        Descriptor lock;
        bool said = false;
    };

    void try_lock(Outage& outage, std::uint32_t topic) const;
    void say_once(Outage& outage, const help::Text& text);

    const CmSettings& settings_;
    Log& log_;
    std::map<std::uint32_t, Outage> by_interface_;
    Outage fallback_;
    Outage overdue_;
};

}  // namespace ferry::wireup
