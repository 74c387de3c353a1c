// The data path of one context: its endpoints, and one turn of progress over them. The application
// drives it, and the progress thread stands in while the application is away.
#pragma once

#include <unistd.h>

#include <map>
#include <thread>

#include "framework/core/endpoint.hpp"
#include "framework/core/shared_queue.hpp"
#include "framework/core/wakeup.hpp"
#include "framework/mca/components.hpp"

namespace ferry::core {

class Engine {
public:
    struct Turn {
        unsigned events = 0;
        bool moved = false;  ///< Bytes moved, though perhaps no event came of it.
    };
    /// What the progress thread has seen on the application's behalf.
    enum Signal : unsigned { stirred = 1, ticked = 2, failed = 4 };

    enum class Arming { done, work_to_do, callback_running };

    struct Surroundings {
        wireup::Name self;
        const mca::Candidate* loopback;  ///< The component that reaches this rank itself, or null.
        help::Text selection;
        Errands& errands;
        Log& log;
        bool background_handlers;
        std::vector<const mca::Candidate*> components{};  ///< Those in use.
        /// To RDMA, from the start. Otherwise once a link can use it.
        bool exposes_regions = false;
    };

    Engine(Surroundings surroundings, bool shared);

    /// In the child of a fork, the threads and descriptors are gone, and nothing may be touched.
    [[nodiscard]] bool is_inherited() const noexcept { return getpid() != owner_; }
    [[nodiscard]] Gate& gate() noexcept { return gate_; }
    [[nodiscard]] const Wakeup& wakeup() const noexcept { return wakeup_; }

    // For the application. Each of these takes the gate.
    Turn progress() noexcept;
    /// Stands for a progress() that would do nothing, or else is false.
    bool glance() noexcept {
        if (!gate_.try_pass()) return false;
        const bool is_quiet = signals_.load(std::memory_order_relaxed) == 0 && poller_.glance();
        polls_.store(polls() + 1, std::memory_order_relaxed);
        gate_.end_pass();
        return is_quiet;
    }
    Arming arm(Wakeup::Sleeper sleeper) noexcept;
    void add_job(const std::string& job, std::uint32_t size);
    /// Null if the name is not of an added job.
    Endpoint* endpoint(const wireup::Name& name);
    void set_handler(Tag tag, ferry_handler* handler, void* user) noexcept;
    void set_end_handler(ferry_end_handler* handler, void* user) noexcept;
    Region& add_region(std::unique_ptr<Region> region);
    void release(Region& region) noexcept;
    template <typename Visit>
    void for_each_endpoint(Visit visit) {
        const Gate::Entry entry(gate_);
        for (const auto& [name, endpoint] : endpoints_) visit(endpoint);
    }
    [[nodiscard]] bool is_in_callback() noexcept;
    void begin_close();
    /// FERRY_AGAIN until every endpoint has ended and every completion has run.
    Status close_status() noexcept;

    /// Any thread. Work has been lost to an exception, and a retry might go on for ever in silence.
    /// So this says why, once, and the next turn ends every connection.
    void fail(const char* error) noexcept;

    // For the progress thread, at any time.
    void tell(wireup::News news);
    void signal(Signal signal) noexcept { signals_.fetch_or(signal, std::memory_order_relaxed); }
    [[nodiscard]] unsigned polls() const noexcept { return polls_.load(std::memory_order_relaxed); }
    [[nodiscard]] const Poller& poller() const noexcept { return poller_; }

    // For the progress thread, once it has claimed the gate.
    /// Another thread is in the middle of a turn, running a callback.
    [[nodiscard]] bool is_turning() const noexcept { return turning_; }
    void flush_stranded() noexcept { poller_.flush(true); }
    /// One turn. True if all is then armed, so that nothing happens until the poller stirs.
    bool stand_in();

private:
    Turn turn(unsigned signals, bool runs_callbacks);
    [[gnu::noinline]] void look_around(unsigned signals);
    void read_news();
    Endpoint& endpoint_named(const wireup::Name& name);
    void link_to_self(Endpoint& endpoint);

    const pid_t owner_ = getpid();
    Surroundings around_;
    Gate gate_;
    bool has_polled_ = false;
    bool wireup_settled_ = false;
    bool turning_ = false;
    std::thread::id turner_;          // Kept only where the gate is shared.
    std::atomic<unsigned> polls_{0};  // These two are hints, and order nothing.
    std::atomic<unsigned> signals_{0};
    std::atomic<bool> has_failed_{false};  // Orders nothing.
    Bell news_bell_;
    progress::Mailbox<wireup::News> news_;
    Poller poller_{news_bell_};
    Wakeup wakeup_{poller_.descriptor()};
    Dispatcher dispatcher_{gate_, around_.log};
    Regions regions_;
    Hub hub_{gate_, dispatcher_, poller_, regions_, around_.errands, around_.log};
    std::deque<SharedQueue> queues_;
    std::map<std::string, std::uint32_t> job_sizes_;
    std::map<wireup::Name, Endpoint> endpoints_;
};

}  // namespace ferry::core
