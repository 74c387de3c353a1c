// Pairs the NICs of two hosts into rails, which are independent network paths. Both ends compute
// the same list from the two records, so an index identifies a rail. It does no I/O.
#pragma once

#include "framework/net/modex_record.hpp"

namespace ferry::net {

/// An interface at each end that no other rail uses.
struct Rail {
    [[nodiscard]] bool is_bridged() const noexcept {
        return ours.kind == Nic::Kind::bridge || theirs.kind == Nic::Kind::bridge;
    }
    /// In Mb/s; 0 if a driver at either end does not know.
    [[nodiscard]] std::uint32_t speed() const noexcept {
        return std::min(ours.speed, theirs.speed);
    }

    PublishedAddress ours;
    PublishedAddress theirs;
    bool routed;  ///< They share no subnet, and were paired only because both were left over.
};

/// Fastest first, and bridges last. Empty unless there are two or more.
std::vector<Rail> pair_rails(const ModexRecord& self, const ModexRecord& peer);

}  // namespace ferry::net
