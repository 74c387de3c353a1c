#include "framework/core/stand_in.hpp"

namespace ferry::core {
namespace {

using wireup::Duration;

constexpr Duration tick = Poller::tick_length;

}  // namespace

StandIn::StandIn(progress::Loop& loop, Engine& engine)
    : engine_(engine),
      timer_(loop, [this] { on_timer(); }),
      stirred_(loop, [this] { on_stirred(); }),
      fuse_(loop, [this] { on_fuse(); }) {
    fuse_.when_readable(engine.poller().fuse().descriptor());
    enter(State::ticking, tick);
}

// The application came back a tick ago.
void StandIn::on_fuse() {
    engine_.poller().fuse().clear();
    fuse_.when_readable(engine_.poller().fuse().descriptor());
    if (state_ == State::dormant) on_timer();
}

void StandIn::on_timer() {
    if (engine_.polls() == polls_seen_) return serve();
    polls_seen_ = engine_.polls();
    engine_.signal(Engine::ticked);
    enter(State::ticking, tick);
    if (!engine_.poller().has_batch()) return;
    if (const Gate::Claim claim(engine_.gate()); claim) engine_.flush_stranded();
}

// While the application polls, it is told once a tick at most, and the data stays its to take.
void StandIn::on_stirred() {
    watching_ = false;
    engine_.signal(Engine::stirred);
    if (state_ == State::dormant) on_timer();
}

void StandIn::serve() {
    enter(State::ticking, tick);  // In case the gate is not to be had, or the turn throws.
    const Gate::Claim claim(engine_.gate());
    if (!claim || engine_.is_turning()) return;
    // Between turns the gate is let go, and handshakes have their share of the thread.
    if (!engine_.stand_in()) return enter(State::serving, Duration::zero());
    const wireup::Time audit = engine_.poller().next_audit();
    enter(State::dormant, audit == wireup::never ? Duration::max() : audit - wireup::Clock::now());
}

void StandIn::enter(State state, Duration until_timer) {
    state_ = state;
    until_timer == Duration::max() ? timer_.cancel() : timer_.after(until_timer);
    if (!std::exchange(watching_, true)) stirred_.when_readable(engine_.poller().descriptor());
}

}  // namespace ferry::core
