// Builds and destroys a context: its configuration, worker, connection manager and progress thread.
// Runs on the threads that open and close it.
#pragma once

#include <list>

#include "framework/api/configuration.hpp"
#include "framework/base/placement.hpp"
#include "framework/net/listener.hpp"
#include "framework/tagged/matcher.hpp"
#include "framework/wireup/cm_driver.hpp"
#include "framework/worker/async_progress.hpp"
#include "framework/worker/waiter.hpp"

struct ferry_context {};

namespace ferry::api {

class Context : public ferry_context {
public:
    /// Throws ferry::Error, having logged why, or what the system threw.
    Context(const ferry_options& options, std::shared_ptr<Log> log);
    ~Context();

    /// Waits until every endpoint has ended.
    Status close();
    worker::Endpoint* endpoint_at(const net::ContactAddress& address);
    /// Throws ferry::Error if the tags are not free for it.
    tagged::Matcher& open_matcher(Tag handler_tag);
    Status survey(std::span<ferry_endpoint* const> peers, Duration timeout,
                  ferry_path_handler* found, void* user);

    [[nodiscard]] const modex::Membership& membership() const noexcept {
        return modex_client_.membership();
    }
    /// Only a context without a modex has one.
    [[nodiscard]] const std::optional<net::ContactAddress>& address() const noexcept {
        return address_;
    }
    [[nodiscard]] std::uint64_t strangers() const noexcept { return wireup_.strangers(); }
    [[nodiscard]] int wait_descriptor() const noexcept {
        return worker_.wakeup().descriptor(poll::Wakeup::Sleeper::external);
    }
    [[nodiscard]] const mca::Parameters& parameters() const noexcept {
        return configuration_.parameters;
    }
    [[nodiscard]] std::size_t eager_limit() const noexcept;
    worker::Worker& worker() noexcept { return worker_; }
    worker::Waiter& waiter() noexcept { return waiter_; }

private:
    net::ModexRecord listen_and_publish();
    [[nodiscard]] wireup::CmSettings connection_manager_settings() const;
    [[nodiscard]] worker::SessionSettings session_settings() const;
    [[nodiscard]] poll::BiasedLock::Mode lock_mode(const ferry_options& options) const;
    [[nodiscard]] bool may_need_the_network() const noexcept;
    void report_counters();
    void start_event_log(const net::ModexRecord& self);

    bool has_membarrier_ = poll::register_for_membarrier();  // First, before PMIx starts a thread.
    std::shared_ptr<Log> log_;
    std::optional<net::ContactAddress> address_;
    wireup::ModexClient modex_client_;
    Placement placement_;
    Configuration configuration_;
    net::Listeners listeners_;
    net::ModexRecord record_;

    std::shared_ptr<wireup::CmCommandQueue> commands_;
    worker::Worker worker_;
    worker::Waiter waiter_;
    std::list<tagged::Matcher> matchers_;  // Its use needs the worker's lock.

    progress::Loop loop_;
    wireup::CmDriver wireup_;
    worker::AsyncProgress async_progress_;
};

}  // namespace ferry::api
