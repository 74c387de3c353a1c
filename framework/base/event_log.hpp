// The event log of btl_base_log: a line of JSON for each fault, in a file or in syslog. Any thread
// may record an event, and none of them waits for the disk.
#pragma once

#include <ferry/thread_pool.hpp>

#include <mutex>

#include "framework/base/event_limiter.hpp"

namespace ferry {

class EventLog {
public:
    /// Who is writing.
    struct Origin {
        std::string job;
        std::uint32_t rank;
        std::string host;
    };
    /// Is told, once and on the log's own thread, that this path cannot be written.
    using OnFailure = std::function<void(const std::string& path, std::error_code)>;

    /// The absolute path that the setting names, or `syslog`. Nothing if it has an unknown %.
    static std::optional<std::string> destination_of(std::string_view setting,
                                                     const Origin& origin);

    /// Starts a thread, and so may throw std::runtime_error. It creates no file before the first
    /// event.
    EventLog(std::string destination, Origin origin, OnFailure on_failure);
    /// Writes the counts of the events that were held back.
    ~EventLog();

    void record(Event event) noexcept;
    /// Waits briefly for the lines to be written, since the caller may be about to exit.
    void drain() noexcept;

private:
    struct Writer;

    void write(Event event);

    std::shared_ptr<Writer> writer_;  // Shared with the thread, which may be left on a hung disk.
    std::mutex mutex_;                // For the limiter.
    EventLimiter limiter_;
    std::atomic<bool> is_stuck_{false};  // The last drain timed out. It orders nothing.
    ThreadPool thread_{"ferry-events", 1};
};

}  // namespace ferry
