#include "framework/rma/paths/striper.hpp"

#include <algorithm>

namespace ferry::rma {

Striper::Striper(const RmaServices& services, RmaLinkState& main, session::Session& session,
                 const RailSet& rails)
    : observer_(services.observer), main_(main), session_(session) {
    for (RailNumber rail = 0; rail < RailNumber(rails.count); ++rail)
        lanes_.emplace_back(services, rail, rails.ids[rail], rail >= rails.first_on_fabric);
    relinked(rails, false);
}

// A lane on a fabric may have served only to prove the rail that the session has now moved to.
void Striper::relinked(const RailSet& rails, bool on_same_rail) noexcept {
    main_rail_ = rails.main;
    for_striping_ = rails.for_striping;
    wanted_lanes_ &= for_striping_;
    for (RailNumber rail = 0; rail < RailNumber(lanes_.size()); ++rail) {
        const bool is_on_fabric = rail >= rails.first_on_fabric;
        if ((for_striping_ & mask_of(rail)) == 0 || (is_on_fabric && rail == main_rail_))
            lanes_[rail].drop();
    }
    for (RateEstimator& estimator : estimators_) {
        on_same_rail ? estimator.resume(Clock::now())
                     : estimator.reset(session_.round_trip(), Clock::now());
    }
}

void Striper::on_peer_request(RailMask rails) noexcept {
    want_lanes(rails & for_striping_);
    for (Lane& lane : lanes_) {
        if (lane.is_up()) lane.wake();
    }
}

PortMask Striper::ports() const noexcept {
    unsigned ports = 0;
    for (const Lane& lane : lanes_) {
        if (const Rdma* rdma = lane.rdma()) ports |= 1U << rdma->ports().ours;
    }
    return PortMask(ports);
}

bool Striper::can_use_rdma(const Lane* lane, const Operation& operation) const noexcept {
    const Rdma* rdma = rdma_of(lane);
    return rdma != nullptr && rkey_for(operation.remote, rdma->ports().theirs);
}

// Returns the rails that this end's own transfers may use.
RailMask Striper::update_policies() noexcept {
    const Time now = Clock::now();
    RailMask rails = 0;
    for (RailNumber rail = 0; rail < RailNumber(lanes_.size()); ++rail) {
        if (rail == main_rail_ || (for_striping_ & mask_of(rail)) == 0) continue;
        lanes_[rail].policy.update(now);
        if (lanes_[rail].policy.is_wanted()) rails |= mask_of(rail);
    }
    want_lanes(rails);
    return rails;
}

void Striper::want_lanes(RailMask rails) noexcept try {
    if ((rails & ~wanted_lanes_) != 0) observer_.on_lanes_wanted(wanted_lanes_ |= rails);
} catch (const std::bad_alloc&) {
    // The endpoint's housekeeping asks again.
}

bool Striper::housekeeping() noexcept {
    bool is_measuring = false;
    for (Lane& lane : lanes_) is_measuring |= lane.policy.housekeeping();
    return is_measuring;
}

bool Striper::on_peer_close(const LaneClose& lane_close) noexcept {
    if (lane_close.rail >= lanes_.size()) return false;
    lanes_[lane_close.rail].on_peer_close(lane_close);
    return true;
}

bool Striper::update(TxBatch& main) noexcept {
    record_completed(estimators_, main_.inflight);
    for (Lane& lane : lanes_) {
        if (lane.is_up()) record_completed(lane.estimators, lane.inflight());
        if (lane.is_recovering() && !lane.recover(main_.inflight, main)) return false;
    }
    return true;
}

bool Striper::is_recovering() const noexcept {
    return std::any_of(lanes_.begin(), lanes_.end(), std::mem_fn(&Lane::is_recovering));
}

void Striper::record_completed(RateEstimators& estimators, InflightQueue& inflight) noexcept {
    for (std::size_t direction = 0; direction < estimators.size(); ++direction) {
        const std::uint64_t size = std::exchange(inflight.completed[direction], 0);
        if (size == 0) continue;
        const Seconds took = estimators[direction].completed(size, Clock::now());
        if (&estimators != &estimators_) estimators_[direction].add_unused_time(took);
        for (Lane& lane : lanes_) {
            if (&estimators != &lane.estimators) lane.estimators[direction].add_unused_time(took);
        }
    }
}

std::optional<std::uint64_t> Striper::issue(Operation& operation, TxBatch& main) noexcept {
    operation.request.rails = update_policies();
    const RmaTransport::Direction direction = direction_of(operation.request);
    std::array<Lane*, max_rails + 1> links{};
    std::array<LinkCandidate, links.size()> candidates{};
    std::size_t count = 0;
    const auto add_candidate = [&](Lane* lane) {
        links[count] = lane;
        candidates[count++] = {&estimators_of(lane)[std::size_t(direction)], true};
    };
    if (session_.is_resumed()) add_candidate(nullptr);
    // Packets would need the target's CPU, which RDMA over the session does without.
    const bool needs_rdma = can_use_rdma(nullptr, operation);
    for (Lane& lane : lanes_) {
        if ((!needs_rdma || can_use_rdma(&lane, operation)) && is_candidate(lane, direction, main))
            add_candidate(&lane);
    }
    if (count == 0) return std::nullopt;
    const std::size_t fastest_link = fastest({candidates.data(), count});
    for (std::size_t i = 0; i < count; ++i) {
        if (i != fastest_link) probe_link(links[i], direction, main);
    }

    const std::uint64_t remaining = operation.request.length - operation.issued;
    while (const auto assignment = assign_chunk({candidates.data(), count}, remaining)) {
        Lane* lane = links[assignment->candidate];
        const Time now = Clock::now();
        const std::uint64_t before = operation.issued;
        if (with_batch(lane, main, [&](RmaLinkState& link, TxBatch& batch) {
                return link.issue(operation, rdma_of(lane), batch, assignment->size);
            })) {
            const std::uint64_t size = operation.issued - before;
            estimators_of(lane)[std::size_t(direction)].issued(size, now);
            return lane == nullptr ? 0 : size;
        }
        candidates[assignment->candidate].has_room = false;
    }
    return std::nullopt;
}

bool Striper::is_candidate(Lane& lane, RmaTransport::Direction direction, TxBatch& main) noexcept {
    if (!lane.is_usable() || !lane.policy.is_wanted() ||
        (for_striping_ & mask_of(lane.rail())) == 0)
        return false;
    RateEstimator& estimator = lane.estimators[std::size_t(direction)];
    const RateEstimator& of_session = estimators_[std::size_t(direction)];
    if (!of_session.is_known()) return lane.policy.measures() || estimator.is_known();
    if (!lane.policy.measures()) estimator.assume(of_session.rate());
    if (!estimator.is_known()) return true;
    if (lane.policy.on_measured(estimator.rate() / of_session.rate())) return true;
    probe_link(&lane, direction, main);
    return false;
}

void Striper::probe_link(Lane* lane, RmaTransport::Direction direction, TxBatch& main) noexcept {
    RateEstimator& estimator = estimators_of(lane)[std::size_t(direction)];
    constexpr std::uint64_t piece = padding.size();
    // The session gets a short probe, since messages would wait behind it.
    const std::uint64_t most = lane == nullptr ? piece : session::largest_chunk;
    for (std::uint64_t left = estimator.begin_probe(most); left >= piece; left -= piece) {
        const Time now = Clock::now();
        if (!with_batch(lane, main, [&](RmaLinkState& link, TxBatch& batch) {
                return Origin::issue({nullptr, 0, piece, direction, true}, link.inflight, batch);
            })) {
            return;
        }
        estimator.issued(piece, now);
    }
}

bool Striper::close_lanes() noexcept {
    for (Lane& lane : lanes_) lane.drop();
    return std::none_of(lanes_.begin(), lanes_.end(), std::mem_fn(&Lane::owes_lane_close));
}

void Striper::stop_using(const Region& region) noexcept {
    for (Lane& lane : lanes_) lane.stop_using(region);
}

void Striper::fail_all(Status status) noexcept {
    for (Lane& lane : lanes_) {
        lane.fail_all(status);
        lane.policy.release();
    }
}

}  // namespace ferry::rma
