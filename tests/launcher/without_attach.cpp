// Runs a program under a seccomp filter that refuses cross-memory attach and membarrier, as a
// container's may. It fails unless the refusals are really in force.
#include <cerrno>

#include "../support/seccomp.hpp"

int main(int /*argc*/, char** argv) try {
    for (const int call : {SYS_process_vm_readv, SYS_process_vm_writev, SYS_membarrier})
        ferry::test::refuse_call(std::uint32_t(call), EPERM);
    if (syscall(SYS_process_vm_readv, getpid(), nullptr, 0, nullptr, 0, 0) == 0 || errno != EPERM)
        return 1;
    return execv(argv[1], &argv[1]);
} catch (const std::exception&) {
    return 1;
}
