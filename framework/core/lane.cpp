#include "framework/core/lane.hpp"

#include "framework/core/endpoint.hpp"

namespace ferry::core {

using session::Ledger;
using session::Order;
using session::Outlet;

Lane::Lane(Hub& hub, Endpoint& owner, wireup::RailNumber rail)
    : Receiver(takes_none), hub_(hub), owner_(owner), rail_(rail) {
    hub.poller.make_room();
}

// The peer uses a lane only once it has heard from this end. So letting it go takes no tally.
void Lane::adopt(std::unique_ptr<Stream> stream, wireup::Generation number,
                 session::Origin& origin) {
    if (!stream || state_ != State::free || number <= newest_) return report_end(number, false);
    traffic_ = std::make_unique<session::Traffic>(origin, hub_.regions, &owner_);
    session_ = std::make_unique<session::Session>();
    gauges = {};
    for (session::Gauge& gauge : gauges) gauge.reset(stream->round_trip(), {});
    stream->attach(*this);
    session_->attach(std::move(stream));
    number_ = newest_ = number;
    theirs_.reset();
    faulty_ = stalled_ = false;
    state_ = State::up;
    hub_.poller.heat(*this);
}

void Lane::drop() noexcept {
    if (!is_up()) return;
    const auto [note, placed] = session_->half_placed();
    ours_ = {rail_, number_, traffic_->target.taken(), traffic_->target.refusals(),
             note.size() == sizeof(Order) ? placed : 0};
    hub_.poller.unwatch(*this);
    session_.reset();
    state_ = State::dropped;
}

void Lane::hear(const session::Tally& tally) noexcept {
    newest_ = std::max(newest_, tally.lane);
    if (tally.lane != number_ || theirs_) return;
    theirs_ = tally;
    drop();
}

bool Lane::wind_up(Ledger& main, Outlet& outlet) noexcept {
    if (ours_ && !outlet.post(bytes_of(*ours_), {})) return true;
    ours_.reset();
    for (auto& chunks = ledger().chunks; !chunks.empty(); chunks.pop()) {
        if (!theirs_) return true;
        Ledger::Chunk chunk = chunks.front();
        if (theirs_->taken > chunks.pushed()) return false;
        if (chunk.operation == nullptr) continue;

        // A get is simply asked for again, and so is a refusal.
        if (has_first_landed()) {
            traffic_->origin.conclude(chunk, FERRY_DONE);
            continue;
        }
        if (chunk.direction == Transfers::Direction::out && chunks.popped() == theirs_->taken) {
            if (theirs_->placed > chunk.size) return false;
            chunk.at += theirs_->placed;
            chunk.size -= theirs_->placed;
        }
        chunk.gauged = false;
        if (!session::Origin::order(chunk, main, outlet)) return true;
    }
    traffic_.reset();
    state_ = State::spent;
    hub_.poller.heat(*this);
    return true;
}

// Whether the first chunk on the ledger is of a put, and the peer's tally says that it has it all.
bool Lane::has_first_landed() noexcept {
    auto& chunks = ledger().chunks;
    if (!theirs_ || chunks.front().direction != Transfers::Direction::out) return false;
    const std::uint64_t later = theirs_->taken - chunks.popped() - 1;
    return later < session::most_unanswered && (theirs_->refusals >> later & 1) == 0;
}

void Lane::fail(Status status) noexcept {
    drop();
    while (traffic_ && !ledger().chunks.empty()) {
        const Status result = has_first_landed() ? FERRY_DONE : status;
        traffic_->origin.conclude(ledger().chunks.pop(), result);
    }
    traffic_.reset();
    ours_.reset();
    state_ = State::free;
}

void Lane::recall(const Region& region) noexcept {
    if (!is_up()) return;
    session_->transfers()->recall(&region, region.bytes());
    hub_.poller.heat(*this);
}

bool Lane::poll() {
    if (state_ == State::spent) {
        report_end(number_, stalled_);
        state_ = State::free;
    }
    if (!is_up()) return false;
    bool moved = session_->poll(*this);
    if (faulty_ || session_->broken()) {
        stalled_ = session_->broken() && wireup::is_stall(session_->broken()->error);
        drop();
        moved = true;
    }
    moved |= send_replies();
    if (moved) owner_.follow_lane();
    return moved;
}

void Lane::flush(bool /*stranded*/) noexcept {
    if (is_up()) session_->flush();
}

Awaits Lane::arm() noexcept {
    if (state_ == State::spent || send_replies()) return Awaits::nothing;
    return is_up() ? session_->arm(*this) : Awaits::readable;
}

std::byte* Lane::place(Bytes note, std::size_t size, std::size_t ahead) noexcept {
    return faulty_ ? nullptr : traffic_->place(note, size, ahead);
}

void Lane::placed(Bytes note, bool intact) noexcept {
    faulty_ = faulty_ || !traffic_->take(note, intact, *session_->transfers());
    send_replies();
}

bool Lane::send_replies() noexcept {
    return is_up() && with_outlet([this](Ledger& /*ledger*/, Outlet& outlet) {
               while (traffic_->target.send_one(outlet)) {
               }
               return outlet.posted;
           });
}

void Lane::report_end(wireup::Generation number, bool stalled) {
    hub_.errands.post([name = owner_.name(), lane = wireup::LaneName{rail_, number}, stalled](
                          wireup::Switchboard& board, wireup::Time now) {
        board.lane_ended(name, lane, stalled, now);
    });
}

}  // namespace ferry::core
