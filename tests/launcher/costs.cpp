// Counts the allocations and system calls that small messages cost between two contexts over sm,
// and prints them for each of many batches. The first batch has one of each added, as a control.
// The later batches follow pauses. The last line says how often ferry's threads woke during those.
// With an argument, it only says how often they wake during two seconds of messages over tcp.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <thread>

#include "tests/support/job.hpp"

namespace {

thread_local long allocations = 0;
std::atomic<long> system_calls = 0;

// From now on the kernel has each call of this thread wait until another has counted it.
void count_system_calls() {
    static std::atomic<int> listener = -1;
    std::thread([] {
        while (listener < 0) sched_yield();
        for (seccomp_notif call{};; call = {}) {
            if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue;
            ++system_calls;
            seccomp_notif_resp verdict{.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
            ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &verdict);
        }
    }).detach();
    sock_filter all{BPF_RET | BPF_K, 0, 0, SECCOMP_RET_USER_NOTIF};
    const sock_fprog program{1, &all};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    listener = int(
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program));
    if (listener < 0) throw std::system_error(errno, std::generic_category(), "seccomp");
}

long wakeups_of_ferry_threads() {
    long total = 0;
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
        std::ifstream status(task.path() / "status");
        std::string word;
        if (!(status >> word >> word) || !word.starts_with("ferry-")) continue;
        while (status >> word && word != "voluntary_ctxt_switches:") {
        }
        status >> word;
        total += std::stol(word);
    }
    return total;
}

void print_wakeups_beside_tcp() {
    ferry::test::Job job(2);
    job.open_all({{"btl", "tcp"}});
    ferry::check(deliver(job, 0, 1));
    const long before = wakeups_of_ferry_threads();
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(2);
    while (std::chrono::steady_clock::now() < end) ferry::check(deliver(job, 0, 1));
    std::printf("%ld\n", wakeups_of_ferry_threads() - before);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-*)
extern "C" void* __libc_malloc(std::size_t);
extern "C" void* __libc_memalign(std::size_t, std::size_t);
extern "C" void* malloc(std::size_t size) noexcept {
    return ++allocations, __libc_malloc(size);
}
extern "C" void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
    return ++allocations, __libc_memalign(alignment, size);
}
// NOLINTEND(bugprone-reserved-identifier,readability-*)

int main(int argc, char** /*argv*/) try {
    if (argc > 1) return print_wakeups_beside_tcp(), 0;
    ferry::test::Job job(2);
    job.open_all({{"btl", "sm"}});
    ferry::check(deliver(job, 0, 1));
    std::array peers{job[0].endpoint(1), job[1].endpoint(0)};
    long arrived = 0;
    for (const std::uint32_t rank : {0U, 1U})
        job[rank].on_message(1, [&](ferry::Endpoint, ferry::Bytes) { ++arrived; });
    const std::array<std::byte, 1024> payload{};
    const auto send = [&](std::uint32_t from, std::size_t size, long count) {
        for (long i = 0; i < count; ++i)
            ferry::check(peers[from].send(1, ferry::Bytes(payload).first(size)));
        arrived = 0;
        while (arrived < count) job[1 - from].poll();
    };

    count_system_calls();
    std::array<std::pair<long, long>, 1020> costs{};
    long wakeups = 0;
    for (std::size_t batch = 0; batch < costs.size(); ++batch) {
        if (batch == 1000) wakeups = -wakeups_of_ferry_threads();
        if (batch >= 1000)
            std::this_thread::sleep_for(std::chrono::milliseconds(3 * (batch - 999)));
        const std::pair before(allocations, system_calls.load());
        if (batch == 0) operator delete(operator new(std::size_t(getppid() % 2 + 1)));
        for (std::uint32_t polls = 0; polls < 200; ++polls) job[polls % 2].poll();
        for (const std::size_t size : {0U, 8U, 56U, 1024U}) {
            for (std::uint32_t turn = 0; turn < 50; ++turn) send(turn % 2, size, 1);
            send(0, size, 50);
        }
        costs[batch] = {allocations - before.first, system_calls - before.second};
    }
    wakeups += wakeups_of_ferry_threads();
    for (const auto& [allocated, called] : costs) std::printf("%ld %ld\n", allocated, called);
    std::printf("%ld\n", wakeups);
} catch (const std::exception& error) {
    return std::puts(error.what()), 1;
}
