// Decides whether one pair of ranks stripes over one rail. Needs the worker's lock.
//
// Of all the pairs between two hosts, only one on each side measures a rail. If it finds the rail
// fast, it sets a flag for its host, and the other pairs use the rail with no probe of their own.
// So a slow network is left alone, however many ranks the hosts have.
#pragma once

#include "framework/base/clock.hpp"
#include "framework/base/host_flag.hpp"

namespace ferry::rma {

class RailPolicy {
public:
    /// `id` is the same for all of this host's ranks, and 0 for a rail that is never to be used.
    /// One whose speed is known, as on a fabric, needs no measuring.
    RailPolicy(std::uint64_t id, std::uint32_t local_ranks, bool is_speed_known = false) noexcept;

    /// This pair has a large transfer. Takes on the measuring if nobody else has, or else looks at
    /// the result.
    void update(Time now) noexcept;
    /// The rail delivers this fraction of the session's rate. Returns whether it is worth using.
    bool on_measured(double ratio) noexcept;
    /// Call about once a second. False once there is no measuring to hand on to a busier pair.
    bool housekeeping() noexcept;

    /// The peer has ended, so another pair must do the measuring.
    void release() noexcept {
        measuring_.release();
        fast_.release();
    }

    [[nodiscard]] bool measures() const noexcept { return measuring_.is_held(); }
    [[nodiscard]] bool is_wanted() const noexcept { return measures() || is_fast_; }

private:
    bool needs_measuring_;
    double min_ratio_;  // For the pair that measures.
    bool is_fast_;
    bool has_measured_ = false;
    unsigned idle_seconds_ = 0;
    unsigned updates_ = 0;
    Time next_update_{};
    HostFlag measuring_;
    HostFlag fast_;
};

}  // namespace ferry::rma
