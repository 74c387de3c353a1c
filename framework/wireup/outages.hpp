// Says that a rail is lost, or a component, or that peers are overdue: once for each on a host,
// however many ranks and peers it concerns. Runs on the progress thread.
#pragma once

#include <map>

#include "framework/core/log.hpp"
#include "framework/wireup/switchboard.hpp"

namespace ferry::wireup {

class Outages {
public:
    Outages(const Switchboard::Settings& settings, core::Log& log)
        : settings_(settings), log_(log) {}

    void note(const Peer& peer, const Rail& rail, RailNews news);
    void note_fallback(const Peer& peer, const Carrier& from, const Carrier& to);
    void note_overdue(const Peer& peer);

private:
    /// The ranks of a host that see an outage each try to bind one abstract socket name, and the
    /// one that gets it speaks for them all.
    struct Outage {
        unsigned peers = 0;
        Descriptor floor;
        bool said = false;
    };

    const Switchboard::Settings& settings_;
    core::Log& log_;
    std::map<std::uint32_t, Outage> by_interface_;
    Descriptor fallback_floor_;
    Outage overdue_;
};

}  // namespace ferry::wireup
