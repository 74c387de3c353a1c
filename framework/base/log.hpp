// A context's messages, and its event log. Any thread may write to them, and none blocks on stderr.
#pragma once

#include <ferry/thread_pool.hpp>

#include <atomic>
#include <optional>

#include "framework/base/event_log.hpp"
#include "framework/base/host_flag.hpp"
#include "help_text/help.hpp"

namespace ferry {

class Log {
public:
    explicit Log(const ferry_options& options)
        : sink_(options.log),
          sink_user_(options.log_user),
          spelling_((options.flags & FERRY_IN_OPEN_MPI) != 0 ? help::Spelling::open_mpi
                                                             : help::Spelling::plain) {}
    ~Log();

    // Before any other thread uses the log.
    /// Starts the writer thread. Until then the caller writes, so a failed start can be logged.
    void start() { writer_.emplace("ferry-log", 1); }
    void set_prefix(help::Text prefix, bool verbose);
    /// As in EventLog. Of the ranks that give the same `host_flag`, one says if it cannot be
    /// written.
    void start_events(std::string destination, EventLog::Origin origin, std::uint64_t host_flag);

    [[nodiscard]] bool is_verbose() const noexcept { return verbose_; }
    void say(const help::Text& text) noexcept;
    /// Only under btl_base_verbose, and with the time.
    void detail(const help::Text& text) noexcept;
    [[nodiscard]] bool has_events() const noexcept { return events_.has_value(); }
    void record(Event event) noexcept {
        if (events_) events_->record(std::move(event));
    }
    /// Waits briefly for queued messages to be written, since the caller may be about to exit. On
    /// the progress thread it returns at once.
    void drain() noexcept;

private:
    void write(const help::Text& text, bool has_time) noexcept;

    void (*sink_)(void*, const char*);
    void* sink_user_;
    help::Spelling spelling_;
    help::Text prefix_;
    bool verbose_ = false;
    std::atomic<bool> stuck_{false};  // The last drain timed out. It orders nothing.
    std::optional<ThreadPool> writer_;
    std::optional<HostFlag> has_said_unwritable_;
    std::optional<EventLog> events_;
};

}  // namespace ferry
