// Puts a context together, and takes it apart. Runs on the opening and the closing thread.
#pragma once

#include "framework/core/configuration.hpp"
#include "framework/core/exchange.hpp"
#include "framework/core/placement.hpp"
#include "framework/core/stand_in.hpp"
#include "framework/core/waiter.hpp"
#include "framework/wireup/listener.hpp"
#include "framework/wireup/wireup.hpp"

struct ferry_context {};

namespace ferry::core {

class Context : public ferry_context {
public:
    /// Throws ferry::Error, having logged why, or what the system threw.
    Context(const ferry_options& options, std::shared_ptr<Log> log);
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;
    ~Context();

    /// Waits until every endpoint has ended.
    Status close();

    [[nodiscard]] const modex::Membership& membership() const noexcept {
        return exchange_.membership();
    }
    [[nodiscard]] std::uint64_t strangers() const noexcept { return wireup_.strangers(); }
    [[nodiscard]] int wait_descriptor() const noexcept {
        return engine_.wakeup().descriptor(Wakeup::Sleeper::host);
    }
    [[nodiscard]] const mca::Parameters& parameters() const noexcept {
        return configuration_.parameters;
    }
    [[nodiscard]] std::size_t eager_limit() const noexcept;
    [[nodiscard]] const wireup::Switchboard::Settings& wireup_settings() const noexcept {
        return wireup_.settings();
    }
    Exchange& exchange() noexcept { return exchange_; }
    Engine& engine() noexcept { return engine_; }
    Waiter& waiter() noexcept { return waiter_; }

private:
    wireup::Record listen_and_publish();
    [[nodiscard]] wireup::Switchboard::Settings switchboard_settings() const;
    [[nodiscard]] bool may_need_the_network() const noexcept;
    void look_up(const wireup::Name& name);
    void inquire_about(const std::string& job);
    void run_errands();
    void report_counters();

    bool has_membarrier_ = register_for_membarrier();  // First, before PMIx starts a thread.
    std::shared_ptr<Log> log_;
    Exchange exchange_;
    Placement placement_;
    Configuration configuration_;
    wireup::Listeners listeners_;
    wireup::Record record_;

    std::shared_ptr<Errands> errands_;  // Shared, since the modex may answer after the close.
    Engine engine_;
    Waiter waiter_;

    progress::Loop loop_;
    wireup::Wireup wireup_;
    StandIn stand_in_;
    progress::Event errands_arrived_;
    std::atomic<bool> stopping_{false};  // Ordered by the errand bell.
};

}  // namespace ferry::core
