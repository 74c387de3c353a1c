#include "framework/core/engine.hpp"

namespace ferry::core {
namespace {

// Marks a turn as under way, until it ends by return or by exception.
class Turning {
public:
    explicit Turning(bool& turning) noexcept : turning_(turning) { turning_ = true; }
    Turning(const Turning&) = delete;
    Turning& operator=(const Turning&) = delete;
    ~Turning() { turning_ = false; }

private:
    bool& turning_;
};

}  // namespace

Engine::Engine(Surroundings surroundings, bool shared)
    : around_(std::move(surroundings)), gate_(shared || around_.background_handlers) {
    for (const mca::Candidate* each : around_.components) {
        if (Completions* completions = each->component->completions())
            queues_.emplace_back(*completions, poller_);
    }
}

Engine::Turn Engine::progress() noexcept try {
    const Gate::Entry entry(gate_);
    polls_.store(polls() + 1, std::memory_order_relaxed);
    if (is_turning()) return {};
    has_polled_ = true;
    if (!gate_.is_shared()) wakeup_.disarm();  // The only thread that could sleep is here.
    const bool signalled = signals_.load(std::memory_order_relaxed) != 0;
    const Turn done = turn(signalled ? signals_.exchange(0, std::memory_order_relaxed) : 0, true);
    if (!done.moved && done.events == 0 && !gate_.is_shared()) poller_.settle();
    return done;
} catch (const std::exception& error) {
    fail(error.what());
    return {};
}

Engine::Arming Engine::arm(Wakeup::Sleeper sleeper) noexcept try {
    const Gate::Entry entry(gate_);
    if (is_turning()) return Arming::callback_running;
    dispatcher_.allow(true);
    const bool has_failure = (signals_.load(std::memory_order_relaxed) & failed) != 0;
    if (has_failure || !poller_.arm() || dispatcher_.has_work()) return Arming::work_to_do;
    wakeup_.arm(sleeper);
    return Arming::done;
} catch (const std::exception& error) {
    fail(error.what());
    return Arming::work_to_do;
}

bool Engine::stand_in() {
    poller_.stay_awake();
    if (poller_.has_batch()) flush_stranded();
    // Until its first poll, the application may still be setting handlers.
    const bool handles = around_.background_handlers && has_polled_;
    const unsigned failure =
        signals_.fetch_and(~unsigned{failed}, std::memory_order_relaxed) & failed;
    const bool moved = turn(stirred | failure, handles).moved;
    poller_.audit(wireup::Clock::now());
    const bool armed = !moved && poller_.arm() && !(handles && dispatcher_.has_work());
    if (dispatcher_.has_work() || poller_.has_messages()) wakeup_.wake();
    if (armed) poller_.go_dormant();
    return armed;
}

Engine::Turn Engine::turn(unsigned signals, bool runs_callbacks) {
    const Turning turning(turning_);
    if (gate_.is_shared()) turner_ = std::this_thread::get_id();
    dispatcher_.allow(runs_callbacks);
    if (signals != 0 || poller_.should_collect()) [[unlikely]]
        look_around(signals);
    Turn turn{.moved = poller_.poll()};
    if (runs_callbacks && dispatcher_.has_work()) {
        turn.events = dispatcher_.run();
        if (poller_.has_batch()) poller_.flush(false);
        wakeup_.count_events();
    }
    return turn;
}

void Engine::look_around(unsigned signals) {
    if ((signals & failed) != 0) {
        for (auto& [name, endpoint] : endpoints_) endpoint.fail_locally();
    }
    // What has been held for the application is not kept waiting for a system call.
    const bool collects =
        (signals & stirred) != 0 || (poller_.should_collect() && !dispatcher_.has_work());
    if (collects && poller_.collect()) read_news();
    if ((signals & ticked) != 0) {
        poller_.tick();
        poller_.audit(wireup::Clock::now());
    }
}

void Engine::fail(const char* error) noexcept {
    try {
        if (!has_failed_.exchange(true, std::memory_order_relaxed))
            around_.log.say(help::render("system-error", {{"error", error}}));
    } catch (const std::bad_alloc&) {
        // The status of each endpoint still tells.
    }
    signal(failed);
    news_bell_.ring();
}

void Engine::tell(wireup::News news) {
    if (news_.post(std::move(news))) news_bell_.ring();
}

void Engine::read_news() {
    news_bell_.clear();
    news_.collect([this](wireup::News& news) {
        std::visit(
            [&]<typename What>(What& what) {
                if constexpr (std::is_same_v<What, wireup::News::Settled>) {
                    wireup_settled_ = true;
                    dispatcher_.note_event();
                } else {
                    if constexpr (std::is_same_v<What, wireup::News::Linked>)
                        around_.exposes_regions |= !what.uses_socket;
                    endpoint_named(news.peer).hear(std::move(what));
                }
            },
            news.what);
    });
}

void Engine::add_job(const std::string& job, std::uint32_t size) {
    const Gate::Entry entry(gate_);
    if (size <= job_sizes_[job]) return;
    job_sizes_[job] = size;
    around_.errands.post([job, size](wireup::Switchboard& board, wireup::Time now) {
        board.add_job(job, size, now);
    });
}

Endpoint* Engine::endpoint(const wireup::Name& name) {
    const Gate::Entry entry(gate_);
    const auto job = job_sizes_.find(name.job);
    return job != job_sizes_.end() && name.rank < job->second ? &endpoint_named(name) : nullptr;
}

Endpoint& Engine::endpoint_named(const wireup::Name& name) {
    const auto [place, is_new] = endpoints_.try_emplace(name, hub_, name);
    if (is_new && name == around_.self) link_to_self(place->second);
    return place->second;
}

void Engine::link_to_self(Endpoint& endpoint) {
    if (around_.loopback == nullptr) {
        return endpoint.hear(wireup::News::Ended{
            FERRY_UNREACHABLE,
            help::render("self-unreachable", {{"selection", around_.selection}})});
    }
    const auto joint = around_.loopback->component->join(true);
    endpoint.hear(wireup::News::Linked{joint ? joint->finish({}) : Link(), 1,
                                       around_.loopback->name().c_str(),
                                       help::render("rank", {{"rank", around_.self.rank}})});
}

void Engine::set_handler(Tag tag, ferry_handler* handler, void* user) noexcept {
    const Gate::Entry entry(gate_);
    dispatcher_.set_handler(tag, handler, user);
}

void Engine::set_end_handler(ferry_end_handler* handler, void* user) noexcept {
    const Gate::Entry entry(gate_);
    dispatcher_.set_end_handler(handler, user);
}

Region& Engine::add_region(std::unique_ptr<Region> region) {
    const Gate::Entry entry(gate_);
    Region& added = regions_.add(std::move(region));
    if (!around_.exposes_regions) return added;
    for (const mca::Candidate* each : around_.components) added.expose(*each->component);
    return added;
}

// The gate stays held, so that no transfer can begin between the recall and the removal.
void Engine::release(Region& region) noexcept {
    const Gate::Entry entry(gate_);
    if (region.has_many_users) {
        for (auto& [name, endpoint] : endpoints_) endpoint.recall(region);
    } else if (region.user != nullptr) {
        static_cast<Endpoint*>(region.user)->recall(region);
    }
    regions_.remove(region);
}

bool Engine::is_in_callback() noexcept {
    const Gate::Entry entry(gate_);
    return turning_ && (!gate_.is_shared() || turner_ == std::this_thread::get_id());
}

void Engine::begin_close() {
    const Gate::Entry entry(gate_);
    hub_.closing = true;
    dispatcher_.close();
    regions_.close();
    std::vector<wireup::Name> needed;
    for (auto& [name, endpoint] : endpoints_) {
        endpoint.close();
        if (endpoint.has_pending()) needed.push_back(name);
    }
    around_.errands.post(
        [needed](wireup::Switchboard& board, wireup::Time now) { board.close(needed, now); });
}

Status Engine::close_status() noexcept {
    const Gate::Entry entry(gate_);
    const bool busy =
        !wireup_settled_ || hub_.live_endpoints > 0 || dispatcher_.has_work() || is_turning();
    return busy ? FERRY_AGAIN : hub_.close_status;
}

}  // namespace ferry::core
