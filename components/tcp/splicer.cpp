#include "splicer.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <csignal>

namespace ferry::tcp {
namespace {

// A larger pipe needs fewer system calls. But once a user's pipes hold 64 MiB, Linux makes that
// user's new pipes tiny, so a host's ranks take a quarter of it between them.
constexpr std::uint32_t pipe_bytes_of_host = 16 << 20;
constexpr std::uint32_t min_pipe = 64 << 10;
constexpr std::uint32_t max_pipe = 1 << 20;
constexpr std::uint32_t assumed_local_ranks = 64;

/// Keeps SIGPIPE from the program, since splice has no MSG_NOSIGNAL.
class SigpipeBlocker {
public:
    SigpipeBlocker() noexcept {
        sigemptyset(&sigpipe_);
        sigaddset(&sigpipe_, SIGPIPE);
        pthread_sigmask(SIG_BLOCK, &sigpipe_, &before_);
        sigset_t pending;
        was_pending_ = sigismember(&before_, SIGPIPE) == 1 && sigpending(&pending) == 0 &&
                       sigismember(&pending, SIGPIPE) == 1;
    }
    SigpipeBlocker(SigpipeBlocker&&) = delete;
    ~SigpipeBlocker() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

    /// Call after a splice that may have raised the signal.
    void discard_pending() noexcept {
        const timespec no_wait{};
        if (!was_pending_) sigtimedwait(&sigpipe_, nullptr, &no_wait);
    }

private:
    sigset_t sigpipe_{};
    sigset_t before_{};
    bool was_pending_;  // The program has one of its own, which it has yet to take.
};

}  // namespace

void Splicer::open_pipe() noexcept {
    std::array ends{-1, -1};
    read_end_ = Descriptor::open(
        [&] { return pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) == 0 ? ends[0] : -1; });
    if (ends[1] < 0) return;
    write_end_ = Descriptor::open([&] { return ends[1]; });
    const std::uint32_t share =
        pipe_bytes_of_host / (local_ranks_ > 0 ? local_ranks_ : assumed_local_ranks);
    fcntl(read_end_.get(), F_SETPIPE_SZ, std::clamp(std::bit_floor(share), min_pipe, max_pipe));
    null_device_ = Descriptor::open([] { return open("/dev/null", O_WRONLY | O_CLOEXEC); });
    if (!read_end_ || !write_end_ || !null_device_ || !null_device_.is_far_below_limit())
        close_pipe();
}

std::optional<std::size_t> Splicer::send(const Descriptor& socket, Bytes bytes,
                                         bool has_more) noexcept {
    if (!std::exchange(has_opened_, true)) open_pipe();
    if (!write_end_) return std::nullopt;
    SigpipeBlocker blocker;
    std::size_t sent = 0;
    while (sent < bytes.size()) {
        const iovec rest{const_cast<std::byte*>(&bytes[sent]), bytes.size() - sent};
        const ssize_t piped = vmsplice(write_end_.get(), &rest, 1, SPLICE_F_NONBLOCK);
        if (piped <= 0) return sent > 0 ? std::optional(sent) : std::nullopt;
        const unsigned more = has_more || std::size_t(piped) < rest.iov_len ? SPLICE_F_MORE : 0;
        const ssize_t taken = splice(read_end_.get(), nullptr, socket.get(), nullptr,
                                     std::size_t(piped), SPLICE_F_NONBLOCK | more);
        const bool has_failed = taken < 0 && errno != EAGAIN;
        const auto moved = std::size_t(std::max<ssize_t>(taken, 0));
        sent += moved;
        if (taken == piped) continue;
        if (taken > 0 || has_failed) blocker.discard_pending();
        discard(std::size_t(piped) - moved);
        if (has_failed && sent == 0) return std::nullopt;
        break;
    }
    return sent;
}

// Bytes that stayed in the pipe would go to the next socket, so it is not used again then.
void Splicer::discard(std::size_t size) noexcept {
    if (splice(read_end_.get(), nullptr, null_device_.get(), nullptr, size, 0) != ssize_t(size))
        close_pipe();
}

}  // namespace ferry::tcp
