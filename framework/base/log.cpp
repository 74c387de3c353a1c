#include "framework/base/log.hpp"

#include <poll.h>
#include <unistd.h>

#include <cerrno>

#include "framework/base/strings.hpp"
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
    events_.reset();
    drain();
    // A host's sink has to be waited for, since the host may free what it uses once we return.
    if (sink_ == nullptr && writer_ && writer_->backlog() > 0) writer_->abandon();
}

void Log::set_prefix(help::Text prefix, bool verbose) {
    prefix_ = std::move(prefix);
    verbose_ = verbose;
}

void Log::start_events(std::string destination, EventLog::Origin origin, std::uint64_t host_flag) {
    has_said_unwritable_.emplace(host_flag, 'e');
    events_.emplace(
        std::move(destination), std::move(origin),
        [this](const std::string& path, std::error_code error) {
            if (has_said_unwritable_->try_hold())
                say(help::render("log-unwritable", {{"path", path}, {"error", error.message()}}));
        });
}

void Log::say(const help::Text& text) noexcept {
    write(text, false);
}

void Log::write(const help::Text& text, bool has_time) noexcept try {
    if (writer_ && writer_->backlog() >= longest_backlog) return;
    const help::Text time =
        help::Text::escape(has_time ? timestamp(std::chrono::system_clock::now()) : "");
    const help::Text speaker = help::Text::join({prefix_, time}, ", ");
    const help::Text line =
        help::render(speaker.empty() ? "log" : "log-from", {{"speaker", speaker}, {"text", text}});
    auto print = [sink = sink_, user = sink_user_, line = line.str(spelling_) + "\n"] {
        sink == nullptr ? write_to_stderr(line) : sink(user, line.c_str());
    };
    writer_ ? writer_->run(std::move(print)) : print();
} catch (const std::exception&) {
    // Without memory, there is no way left to report anything.
}

void Log::detail(const help::Text& text) noexcept {
    if (verbose_) write(text, true);
}

void Log::drain() noexcept {
    if (!writer_ || progress::Loop::is_running_here()) return;
    if (events_) events_->drain();
    const bool stuck = stuck_.load(std::memory_order_relaxed);
    const bool drained = writer_->finish_within(stuck ? std::chrono::seconds(0) : drain_timeout);
    stuck_.store(!drained, std::memory_order_relaxed);
}

}  // namespace ferry
