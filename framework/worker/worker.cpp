#include "framework/worker/worker.hpp"

#include <algorithm>

namespace ferry::worker {

Worker::Worker(Dependencies dependencies, poll::BiasedLock::Mode lock_mode)
    : deps_(std::move(dependencies)), lock_(lock_mode) {
    for (const mca::Candidate* each : deps_.components) {
        if (CompletionQueue* completions = each->component->completion_queue())
            poller_.add(*completions);
    }
}

Worker::Pass Worker::progress_fully() noexcept try {
    const poll::BiasedLock::OwnerGuard guard(lock_);
    polls_.store(polls() + 1, std::memory_order_relaxed);
    if (is_in_pass()) return {};
    has_polled_ = true;
    if (!lock_.is_thread_safe()) wakeup_.disarm();  // The only thread that could sleep is here.
    const bool has_flags = flags_.load(std::memory_order_relaxed) != 0;
    const Pass done = run_pass(has_flags ? flags_.exchange(0, std::memory_order_relaxed) : 0, true);
    if (done.events > 0) poller_.require_full_poll();
    if (has_flags || poller_.timer().is_requested()) update_timer();
    return done;
} catch (const std::exception& error) {
    on_exception(error.what());
    return {};
}

void Worker::update_timer() noexcept {
    const bool expects_rma =
        (new_regions_ > 0 || worker_state_.has_async_rma) && poller_.has_sessions();
    // A thread that is asleep relies on the links' being armed again once this one stops polling.
    const bool is_needed = dispatcher_.has_pending() || worker_state_.blocked_senders > 0 ||
                           poller_.has_batch() || expects_rma || deps_.background_handlers ||
                           wakeup_.is_armed();
    is_needed ? poller_.timer().request() : poller_.timer().withdraw();
}

Worker::Arming Worker::arm(poll::Wakeup::Sleeper sleeper) noexcept try {
    const poll::BiasedLock::OwnerGuard guard(lock_);
    if (is_in_pass()) return Arming::callback_running;
    dispatcher_.allow(true);
    const bool has_failure = (flags_.load(std::memory_order_relaxed) & failed) != 0;
    if (has_failure || !poller_.arm(true) || dispatcher_.has_work()) return Arming::work_to_do;
    wakeup_.arm(sleeper);
    set_flag(fd_ready);  // So that the next pass looks for whatever has ended the sleep.
    if (poller_.test_and_clear_recheck()) poller_.timer().request();
    return Arming::done;
} catch (const std::exception& error) {
    on_exception(error.what());
    return Arming::work_to_do;
}

std::optional<Time> Worker::progress_async() {
    if (poller_.has_batch()) poller_.write_batch();
    // Until its first poll, the application may still be setting handlers.
    const bool handles = deps_.background_handlers && has_polled_;
    const unsigned failure =
        flags_.fetch_and(~unsigned{failed}, std::memory_order_relaxed) & failed;
    const bool moved = run_pass(fd_ready | failure, handles).moved;
    housekeeping();
    poller_.require_full_poll();
    const bool armed = !moved && poller_.arm(handles || wakeup_.is_armed()) &&
                       !(handles && dispatcher_.has_work());
    if (dispatcher_.has_work() || poller_.has_messages()) wakeup_.wake();
    if (!armed) return std::nullopt;
    poller_.timer().withdraw();
    poller_.enable_async_sockets(poller_.has_sessions());
    set_flag(application_resumed);
    if (poller_.test_and_clear_recheck()) return Clock::now() + poll::AsyncTimer::fast_tick;
    // A link in shared memory may have to wake its peer for a request, or look for a free block.
    if (poller_.wants_polling()) return Clock::now() + poll::AsyncTimer::slow_tick;
    return poller_.next_housekeeping();
}

Worker::Pass Worker::run_pass(unsigned flags, bool runs_callbacks) {
    in_pass_ = true;
    const ScopeExit pass_ends([this] { in_pass_ = false; });
    if (lock_.is_thread_safe()) pass_thread_ = std::this_thread::get_id();
    dispatcher_.allow(runs_callbacks);
    if (flags != 0) [[unlikely]]
        handle_flags(flags);
    Pass pass{.moved = poller_.poll()};
    if (dispatcher_.has_internal_work()) [[unlikely]] {
        dispatcher_.run_internal();
        if (poller_.has_batch()) poller_.write_batch();
        pass.moved = true;
    }
    if (runs_callbacks && dispatcher_.has_work()) {
        pass.events = dispatcher_.run();
        if (poller_.has_batch()) poller_.write_batch();
        wakeup_.count_events();
    }
    return pass;
}

void Worker::handle_flags(unsigned flags) {
    if ((flags & failed) != 0) {
        for (auto& [name, endpoint] : endpoints_) endpoint.disconnect_after_context_failure();
    }
    if ((flags & fd_ready) != 0) {
        poller_.check_sockets_next();
        if (poller_.collect_notifications()) read_events();
    }
    if ((flags & timer_expired) != 0) {
        poller_.tick();
        housekeeping();
    }
}

void Worker::housekeeping() {
    if (!poller_.housekeeping(Clock::now())) return;
    new_regions_ = 0;
    worker_state_.has_async_rma = false;
}

void Worker::on_exception(const char* error) noexcept {
    try {
        if (!has_failed_.exchange(true, std::memory_order_relaxed))
            deps_.log.say(help::render("system-error", {{"error", error}}));
    } catch (const std::bad_alloc&) {
        // Each endpoint's status still reports the failure.
    }
    set_flag(failed);
    events_posted_.signal();
}

void Worker::post(wireup::CmEvent event) {
    if (events_.post(std::move(event))) events_posted_.signal();
    set_flag(fd_ready);
}

void Worker::read_events() {
    events_posted_.clear();
    events_.collect([this](wireup::CmEvent& event) {
        std::visit(
            [&]<typename What>(What& what) {
                if constexpr (std::is_same_v<What, wireup::CmEvent::CloseDone>) {
                    wireup_close_done_ = true;
                    dispatcher_.count_event();
                } else if constexpr (std::is_same_v<What, wireup::CmEvent::SuspendLinks>) {
                    suspend_links(what);
                } else {
                    if constexpr (std::is_same_v<What, wireup::CmEvent::Linked>)
                        deps_.registers_regions |= what.info.capabilities.offers_rdma;
                    endpoint_named(event.peer).on_event(std::move(what));
                }
            },
            event.what);
    });
}

// The least recently used go first. A link that is in use has some time before it must make way.
void Worker::suspend_links(wireup::CmEvent::SuspendLinks wanted) {
    constexpr std::chrono::milliseconds idle_after{2};
    constexpr std::chrono::milliseconds turn_of_busy_link{100};
    const Time now = Clock::now();
    std::vector<std::pair<Time, Endpoint*>> candidates;
    for (auto& [name, endpoint] : endpoints_) {
        ReconnectingSession* session = endpoint.linked_session();
        if (session == nullptr ||
            (wanted.on_fabric && !session->info().capabilities.has_own_fabric))
            continue;
        const Time used = session->last_used(endpoint.counters().operations, now);
        if (session->channel().is_suspended()) {
            wanted.count -= wanted.count > 0 ? 1 : 0;
        } else if (!session->channel().stall() &&
                   ((session->channel().is_resumed() && now - used > idle_after) ||
                    now - session->attached_at() > turn_of_busy_link)) {
            candidates.emplace_back(used, &endpoint);
        }
    }
    std::ranges::sort(candidates);
    candidates.resize(std::min(candidates.size(), wanted.count));
    for (const auto& [used, endpoint] : candidates) endpoint->suspend();
}

void Worker::add_job(const std::string& job, std::uint32_t size) {
    const poll::BiasedLock::OwnerGuard guard(lock_);
    if (jobs_.contains({job, size - 1})) return;
    jobs_.add(job, size);
    deps_.commands.post({{job}, wireup::CmCommand::AddJob{size}});
}

Endpoint* Worker::endpoint(const Name& name) {
    const poll::BiasedLock::OwnerGuard guard(lock_);
    return jobs_.contains(name) ? &endpoint_named(name) : nullptr;
}

Endpoint& Worker::endpoint_named(const Name& name) {
    const auto [place, is_new] = endpoints_.try_emplace(name, worker_state_, name);
    if (is_new && name == deps_.self) link_to_self(place->second);
    return place->second;
}

void Worker::link_to_self(Endpoint& endpoint) {
    if (deps_.loopback == nullptr) {
        return endpoint.on_event(wireup::CmEvent::Ended{
            FERRY_UNREACHABLE, help::render("self-unreachable", {{"selection", deps_.selection}})});
    }
    const auto joint = deps_.loopback->component->join(true);
    endpoint.on_event(wireup::CmEvent::Linked{joint ? joint->finish({}) : Link(),
                                              deps_.loopback->name().c_str(),
                                              help::render("rank", {{"rank", deps_.self.rank}})});
}

rma::Region& Worker::add_region(std::unique_ptr<rma::Region> region, const Endpoint* reader) {
    rma::Region& added = regions_.add(std::move(region));
    ++new_regions_;
    poller_.timer().set_has_regions(true);
    if (poller_.has_sessions()) poller_.timer().request();
    const PortMask ports = reader != nullptr ? reader->rdma_ports() : 0;
    if (reader != nullptr ? ports == 0 : !deps_.registers_regions) return added;
    for (const mca::Candidate* each : deps_.components)
        added.register_memory(*each->component, ports);
    return added;
}

bool Worker::cache_registrations(bool is_enabled) noexcept {
    for (const mca::Candidate* each : deps_.components)
        each->component->cache_registrations(is_enabled);
    return deps_.registers_regions &&
           std::ranges::any_of(deps_.components, [](const mca::Candidate* each) {
               return each->file.plugin->capabilities.offers_rdma;
           });
}

void Worker::release(rma::Region& region) noexcept {
    if (is_inherited()) return;
    const poll::BiasedLock::OwnerGuard guard(lock_);
    remove_region(region);
}

// The lock stays held, so that no transfer can begin between stop_using() and the removal.
void Worker::remove_region(rma::Region& region) noexcept {
    if (region.has_many_users) {
        for (auto& [name, endpoint] : endpoints_) endpoint.stop_using(region);
    } else if (region.user != nullptr) {
        static_cast<Endpoint*>(region.user)->stop_using(region);
    }
    regions_.remove(region);
    poller_.timer().set_has_regions(!regions_.empty());
    if (new_regions_ > 0) --new_regions_;
}

bool Worker::is_in_callback() noexcept {
    const poll::BiasedLock::OwnerGuard guard(lock_);
    return in_pass_ && is_pass_thread();
}

void Worker::stop_background_handlers() noexcept {
    while (true) {
        {
            const poll::BiasedLock::OwnerGuard guard(lock_);
            deps_.background_handlers = false;
            if (!in_pass_ || is_pass_thread()) return;
        }
        std::this_thread::yield();  // Another thread is running a callback.
    }
}

void Worker::begin_close() {
    const poll::BiasedLock::OwnerGuard guard(lock_);
    worker_state_.closing = true;
    poller_.require_full_poll();
    dispatcher_.close();
    regions_.close();
    std::vector<Name> needed;
    for (auto& [name, endpoint] : endpoints_) {
        endpoint.close();
        if (endpoint.has_pending()) needed.push_back(name);
    }
    deps_.commands.post({{}, wireup::CmCommand::Close{std::move(needed)}});
}

Status Worker::close_status() noexcept {
    const poll::BiasedLock::OwnerGuard guard(lock_);
    const bool busy = !wireup_close_done_ || worker_state_.live_endpoints > 0 ||
                      dispatcher_.has_work() || is_in_pass();
    return busy ? FERRY_AGAIN : worker_state_.close_status;
}

}  // namespace ferry::worker
