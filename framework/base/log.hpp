// Where a context's messages go. Any thread may speak, and none of them waits for stderr.
#pragma once

#include <ferry/ferry.h>

#include <atomic>
#include <optional>

#include "help_text/help.hpp"
#include "progress/task_thread.hpp"

namespace ferry {

class Log {
public:
    explicit Log(const ferry_options& options)
        : sink_(options.log),
          sink_user_(options.log_user),
          spelling_((options.flags & FERRY_IN_OPEN_MPI) != 0 ? help::Spelling::open_mpi
                                                             : help::Spelling::plain) {}
    Log(const Log&) = delete;
    Log& operator=(const Log&) = delete;
    ~Log();

    // Before any other thread uses the log.
    /// Starts its thread. Until then the speaker writes, so that a failure to start can be told.
    void start() { writer_.emplace("ferry-log"); }
    void introduce(help::Text speaker, bool verbose);

    [[nodiscard]] bool is_verbose() const noexcept { return verbose_; }
    void say(const help::Text& text) noexcept;
    /// Only under btl_base_verbose.
    void detail(const help::Text& text) noexcept;
    /// Waits briefly for what has been said to come out, since the caller may be about to exit.
    /// The progress thread never waits.
    void drain() noexcept;

private:
    void (*sink_)(void*, const char*);
    void* sink_user_;
    help::Spelling spelling_;
    help::Text speaker_;
    bool verbose_ = false;
    std::atomic<bool> stuck_{false};  // Orders nothing.
    std::optional<progress::TaskThread> writer_;
};

}  // namespace ferry
