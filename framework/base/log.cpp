#include "framework/base/log.hpp"

#include <poll.h>
#include <unistd.h>

#include <cerrno>

#include "progress/loop.hpp"

namespace ferry {
namespace {

// While nobody reads the log, messages beyond this many are dropped.
constexpr std::size_t longest_backlog = 4096;
constexpr std::chrono::seconds drain_timeout{1};

// Not through stdio, whose lock a stuck write would keep from the application.
void write_to_stderr(std::string_view text) noexcept {
    pollfd writable{STDERR_FILENO, POLLOUT, 0};
    while (!text.empty() && ::poll(&writable, 1, -1) > 0) {
        const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
        if (written < 0 && errno != EAGAIN) return;
        if (written > 0) text.remove_prefix(std::size_t(written));
    }
}

}  // namespace

Log::~Log() {
    drain();
    // A host's sink has to be waited for, since the host may free what it uses once we return.
    if (sink_ == nullptr && writer_ && writer_->backlog() > 0) writer_->abandon();
}

void Log::set_prefix(help::Text prefix, bool verbose) {
    prefix_ = std::move(prefix);
    verbose_ = verbose;
}

void Log::say(const help::Text& text) noexcept try {
    if (writer_ && writer_->backlog() >= longest_backlog) return;
    const help::Text line =
        help::render(prefix_.empty() ? "log" : "log-from", {{"speaker", prefix_}, {"text", text}});
    auto write = [sink = sink_, user = sink_user_, line = line.str(spelling_) + "\n"] {
        sink == nullptr ? write_to_stderr(line) : sink(user, line.c_str());
    };
    writer_ ? writer_->run(std::move(write)) : write();
} catch (const std::exception&) {
    // Without memory, there is no way left to report anything.
}

void Log::detail(const help::Text& text) noexcept {
    if (verbose_) say(text);
}

void Log::drain() noexcept {
    if (!writer_ || progress::Loop::is_running_here()) return;
    const bool stuck = stuck_.load(std::memory_order_relaxed);
    const bool drained = writer_->finish_within(stuck ? std::chrono::seconds(0) : drain_timeout);
    stuck_.store(!drained, std::memory_order_relaxed);
}

}  // namespace ferry
