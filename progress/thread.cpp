#include "progress/thread.hpp"

#include <fmt/format.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <ferry/component.hpp>

namespace ferry::progress {
namespace {

// The soft limit as ulimit shows it.
std::string describe_limit(decltype(RLIMIT_AS) resource, rlim_t unit) {
    rlimit limit{};
    getrlimit(resource, &limit);
    return limit.rlim_cur == RLIM_INFINITY ? "unlimited" : std::to_string(limit.rlim_cur / unit);
}

// The kernel's struct sched_attr, which glibc does not declare.
struct Scheduling {
    std::uint32_t size;
    std::uint32_t policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t runtime_ns;
    std::uint64_t deadline_ns;
    std::uint64_t period_ns;
};

}  // namespace

std::thread start_thread(const char* name, std::function<void()> body) try {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);  // The new thread inherits the mask.
    const ScopeExit unblock([&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); });
    return std::thread([name, body = std::move(body)] {
        pthread_setname_np(pthread_self(), name);
        body();
    });
} catch (const std::system_error& error) {
    throw std::runtime_error(fmt::format(
        "the thread {} cannot be started ({}) with ulimit -u at {} and ulimit -v at {}; a pids "
        "cgroup may set another limit",
        name, error.code().message(), describe_limit(RLIMIT_NPROC, 1),
        describe_limit(RLIMIT_AS, 1024)));
}

// Since Linux 6.12 a waking thread preempts one that has a longer slice; 100 us is the shortest.
// Older kernels ignore the request.
void ask_for_prompt_wakeups() noexcept {
    Scheduling scheduling{};
    if (syscall(SYS_sched_getattr, 0, &scheduling, sizeof scheduling, 0) != 0) return;
    if (scheduling.policy != SCHED_OTHER) return;
    scheduling.runtime_ns = 100'000;
    syscall(SYS_sched_setattr, 0, &scheduling, 0);
}

}  // namespace ferry::progress
