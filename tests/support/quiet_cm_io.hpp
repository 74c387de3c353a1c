// A partial CmIo for tests. Its components always connect, and it ignores all reports.
#pragma once

#include "framework/wireup/cm_io.hpp"

namespace ferry::wireup {

class QuietCmIo : public CmIo {
    void inquire_about(const std::string&) override {}
    net::RoundTrip round_trip(ConnectionId) override { return {}; }
    std::optional<net::Address> local_address(ConnectionId) override { return {}; }
    bool can_spare_descriptor(ConnectionId) override { return true; }
    Descriptors descriptors_left() override { return Descriptors::enough; }
    void suspend_links(std::size_t, bool) override {}
    FabricRails fabric_rails(const Peer&, bool) override { return {}; }
    Fabric::LinkCount fabric_links() override { return {0, SIZE_MAX}; }
    void use_fabric_rail(ConnectionId, const Peer&, std::size_t) override {}
    std::error_code greet(ConnectionId, const net::Transport&, bool, GreetingBytes&) override {
        return {};
    }
    std::error_code meet(ConnectionId, const net::Transport&, bool, const GreetingBytes&) override {
        return {};
    }
    void report_break(const Peer&, const LinkBreak&) override {}
    void report_recovered(const Peer&) override {}
    void report_retry(const Peer&, const net::Route&, const Outcome&) override {}
    void report_rejected(const Peer*, bool, const std::optional<net::Address>&,
                         const Outcome&) override {}
    void report_overdue(const Peer&) override {}
    void report_foreign_source(const Peer&, const net::Address&) override {}
    void report_rail(const Peer&, const net::Rail&, RailEvent) override {}
    void report_transport(const Peer&, const net::Transport*) override {}
};

}  // namespace ferry::wireup
