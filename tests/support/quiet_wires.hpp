// Wires whose components always join, and that take no notes.
#pragma once

#include "framework/wireup/peer.hpp"

namespace ferry::wireup {

class QuietWires : public Wires {
    void inquire_about(const std::string&) override {}
    RoundTrip round_trip(ConnectionId) override { return {}; }
    bool can_spare_descriptor(ConnectionId) override { return true; }
    std::error_code greet(ConnectionId, const Carrier&, bool, GreetingBytes&) override {
        return {};
    }
    std::error_code meet(ConnectionId, const Carrier&, bool, const GreetingBytes&) override {
        return {};
    }
    void note_retry(const Peer&, const Route&, const Outcome&) override {}
    void note_turned_away(const Peer*, bool, const std::optional<Address>&,
                          const Outcome&) override {}
    void note_overdue(const Peer&) override {}
    void note_foreign_source(const Peer&, const Address&) override {}
    void note_rail(const Peer&, const Rail&, RailNews) override {}
    void note_fallback(const Peer&, const Carrier&, const Carrier&) override {}
};

}  // namespace ferry::wireup
