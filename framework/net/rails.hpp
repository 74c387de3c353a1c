// Pairs the NICs of two hosts into rails, which are independent network paths. Both ends compute
// the same list from the two records, so an index identifies a rail. It does no I/O.
#pragma once

#include "framework/net/modex_record.hpp"

namespace ferry::net {

/// An interface at each end that no other rail uses, or else two ports of a fabric.
struct Rail {
    [[nodiscard]] bool is_bridged() const noexcept {
        return ours.kind == Nic::Kind::bridge || theirs.kind == Nic::Kind::bridge;
    }
    [[nodiscard]] std::string our_name() const {
        return fabric ? fabric->ours : ours.address.text();
    }
    [[nodiscard]] std::string their_name() const {
        return fabric ? fabric->theirs : theirs.address.text();
    }
    /// In Mb/s; 0 if a driver at either end does not know.
    [[nodiscard]] std::uint32_t speed() const noexcept {
        return fabric ? fabric->speed : std::min(ours.speed, theirs.speed);
    }

    PublishedAddress ours{};
    PublishedAddress theirs{};
    bool routed =
        false;  ///< They share no subnet, and were paired only because both were left over.
    std::optional<FabricRail> fabric{};
};

/// Fastest first, and bridges last. Empty unless there are two or more. It leaves room for the
/// rails of a fabric that both have.
std::vector<Rail> pair_rails(const ModexRecord& self, const ModexRecord& peer);

}  // namespace ferry::net
