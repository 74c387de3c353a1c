// A context's log. Any thread may write to it, and none of them blocks on stderr.
#pragma once

#include <ferry/thread_pool.hpp>

#include <atomic>
#include <optional>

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

    [[nodiscard]] bool is_verbose() const noexcept { return verbose_; }
    void say(const help::Text& text) noexcept;
    /// Only under btl_base_verbose.
    void detail(const help::Text& text) noexcept;
    /// Waits briefly for queued messages to be written, since the caller may be about to exit. On
    /// the progress thread it returns at once.
    void drain() noexcept;

private:
    void (*sink_)(void*, const char*);
    void* sink_user_;
    help::Spelling spelling_;
    help::Text prefix_;
    bool verbose_ = false;
    std::atomic<bool> stuck_{false};  // The last drain timed out. It orders nothing.
    std::optional<ThreadPool> writer_;
};

}  // namespace ferry
