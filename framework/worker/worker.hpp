// The data path of one context: its endpoints and regions, and the progress pass over them. The
// application drives it, and the progress thread takes over while the application is not polling.
#pragma once

#include <map>
#include <thread>

#include "framework/base/fork.hpp"
#include "framework/mca/components.hpp"
#include "framework/poll/wakeup.hpp"
#include "framework/worker/endpoint.hpp"

namespace ferry::worker {

class Worker : public rma::RegionOwner {
public:
    struct Pass {
        unsigned events = 0;
        bool moved = false;  ///< Bytes moved, though perhaps no event came of it.
    };
    /// What the application's next pass must look at. `application_resumed` is for its first pass,
    /// and for the first after the progress thread's.
    enum Flag : unsigned { fd_ready = 1, timer_expired = 2, failed = 4, application_resumed = 8 };

    enum class Arming { done, work_to_do, callback_running };

    struct Dependencies {
        Name self;
        const mca::Candidate* loopback;  ///< The component that reaches this rank itself, or null.
        help::Text selection;
        wireup::CmCommandQueue& commands;
        Log& log;
        bool background_handlers;
        std::vector<const mca::Candidate*> components{};  ///< Those in use.
        /// Whether to register regions for RDMA at once. Otherwise it begins when a link offers it.
        bool registers_regions = false;
        SessionSettings session_settings{};
    };

    Worker(Dependencies dependencies, poll::BiasedLock::Mode lock_mode);

    /// In the child of a fork, the threads and descriptors are gone, and nothing may be touched.
    [[nodiscard]] bool is_inherited() const noexcept { return fork_depth() != fork_depth_; }
    [[nodiscard]] const Name& name() const noexcept { return deps_.self; }
    [[nodiscard]] poll::BiasedLock& lock() noexcept { return lock_; }
    /// Its use needs the lock.
    [[nodiscard]] poll::Dispatcher& dispatcher() noexcept { return dispatcher_; }
    [[nodiscard]] const poll::Wakeup& wakeup() const noexcept { return wakeup_; }

    // For the application. Each of these takes the worker's lock.
    Pass progress() noexcept { return fast_poll() ? Pass() : progress_fully(); }
    Arming arm(poll::Wakeup::Sleeper sleeper) noexcept;
    void add_job(const std::string& job, std::uint32_t size);
    /// Null if the name is not of an added job.
    Endpoint* endpoint(const Name& name);
    void release(rma::Region& region) noexcept override;
    bool set_number(rma::Region& region, std::uint64_t number) override {
        const poll::BiasedLock::OwnerGuard guard(lock_);
        return regions_.set_number(region, number);
    }
    [[nodiscard]] bool is_in_callback() noexcept;
    void stop_background_handlers() noexcept;
    void begin_close();
    /// FERRY_AGAIN until every endpoint has ended and every completion has run.
    Status close_status() noexcept;

    // For whoever holds the worker's lock.
    /// A region that only one peer will `read` is registered for that peer's links alone.
    rma::Region& add_region(std::unique_ptr<rma::Region> region, const Endpoint* reader = nullptr);
    /// As ferry_cache_registrations.
    bool cache_registrations(bool is_enabled) noexcept;
    void remove_region(rma::Region& region) noexcept;
    template <typename Visit>
    void for_each_endpoint(Visit visit) const {
        for (const auto& [name, endpoint] : endpoints_) visit(endpoint);
    }
    /// Whether a pass is under way, on this thread or on one that is running a callback.
    [[nodiscard]] bool is_in_pass() const noexcept { return in_pass_; }

    /// Any thread. An exception has lost some work, and retrying might fail silently for ever. So
    /// this logs the error once, and the next pass ends every connection.
    void on_exception(const char* error) noexcept;

    /// Any thread.
    void forget_memory(Bytes memory) const noexcept {
        for (const mca::Candidate* each : deps_.components) each->component->forget_memory(memory);
    }

    // For the progress thread, at any time.
    void post(wireup::CmEvent event);
    void set_flag(Flag flag) noexcept { flags_.fetch_or(flag, std::memory_order_relaxed); }
    [[nodiscard]] unsigned polls() const noexcept { return polls_.load(std::memory_order_relaxed); }
    [[nodiscard]] poll::Poller& poller() noexcept { return poller_; }

    // For the progress thread, while it holds the worker's lock.
    /// Runs one pass. If everything is then armed, it returns when the next is due though none of
    /// the poller's descriptors is readable.
    std::optional<Time> progress_async();

private:
    /// True if progress() would find nothing, so that it can be skipped.
    bool fast_poll() noexcept {
        if (!lock_.try_enter()) return false;
        const bool is_quiet =
            in_pass_ || (flags_.load(std::memory_order_relaxed) == 0 && poller_.fast_poll());
        polls_.store(polls() + 1, std::memory_order_relaxed);
        lock_.exit_fast();
        return is_quiet;
    }
    // Flattened, since everything that runs between a message and its reply adds to the latency.
    [[gnu::flatten, gnu::noinline]] Pass progress_fully() noexcept;
    Pass run_pass(unsigned flags, bool runs_callbacks);
    [[gnu::noinline]] void handle_flags(unsigned flags);
    [[nodiscard]] bool is_pass_thread() const noexcept {
        return !lock_.is_thread_safe() || pass_thread_ == std::this_thread::get_id();
    }
    void housekeeping();
    void update_timer() noexcept;
    void read_events();
    void suspend_links(wireup::CmEvent::SuspendLinks wanted);
    Endpoint& endpoint_named(const Name& name);
    void link_to_self(Endpoint& endpoint);

    const unsigned fork_depth_ = fork_depth();
    Dependencies deps_;
    poll::BiasedLock lock_;
    bool has_polled_ = false;
    bool wireup_close_done_ = false;
    bool in_pass_ = false;
    std::thread::id pass_thread_;     // Set only if the context is thread-safe.
    std::atomic<unsigned> polls_{0};  // These two are hints, and order nothing.
    std::atomic<unsigned> flags_{application_resumed};
    std::atomic<bool> has_failed_{false};  // Orders nothing.
    EventFd events_posted_;
    progress::Mailbox<wireup::CmEvent> events_;
    poll::Poller poller_{events_posted_};
    poll::Wakeup wakeup_{poller_};
    poll::Dispatcher dispatcher_{lock_, deps_.log};
    rma::Regions regions_;
    WorkerState worker_state_{lock_, dispatcher_,    poller_,   regions_,
                              *this, deps_.commands, deps_.log, deps_.session_settings};
    // Regions that were made within about a second and still exist, which a peer will soon use.
    std::size_t new_regions_ = 0;
    JobTable jobs_;
    std::map<Name, Endpoint> endpoints_;
};

}  // namespace ferry::worker
