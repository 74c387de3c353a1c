// A buffer that runs into memory which cannot be touched, and what becomes of a process that uses
// it.
#pragma once

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <span>

namespace ferry::test {

/// Calls `use` in the child of a fork, with `size` bytes whose last cannot be touched. Returns the
/// signal that ended the child, or 0. A child that hangs gets SIGALRM.
inline int signal_from_bad_buffer(std::size_t size,
                                  const std::function<void(std::span<std::byte>)>& use) {
    const pid_t child = fork();
    if (child == 0) {
        [&]() noexcept {
            const rlimit no_core{};
            setrlimit(RLIMIT_CORE, &no_core);
            for (const int each : {SIGSEGV, SIGABRT}) (void)std::signal(each, SIG_DFL);
            alarm(90);
            const auto page = std::size_t(getpagesize());
            const std::size_t good = (size / page + 1) * page;
            auto* memory = static_cast<std::byte*>(mmap(
                nullptr, good + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
            mprotect(memory + good, page, PROT_NONE);
            use({memory + good + 1 - size, size});
        }();
        _exit(0);
    }
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

}  // namespace ferry::test
