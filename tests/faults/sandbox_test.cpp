// Kernels and sandboxes that lack what ferry would use, acted out by interposing on the C library.
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>

#include "tests/faults/relay.hpp"
#include "tests/support/catch.hpp"

namespace {

std::atomic<bool> is_sandboxed = false;
std::atomic<unsigned> interposed = 0;

struct Sandbox {
    Sandbox() {
        interposed = 0;
        is_sandboxed = true;
    }
    Sandbox(const Sandbox&) = delete;
    Sandbox& operator=(const Sandbox&) = delete;
    ~Sandbox() { is_sandboxed = false; }
};

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" int getsockopt(int socket, int level, int name, void* value, socklen_t* size) noexcept {
    if (!is_sandboxed || level != IPPROTO_TCP || name != TCP_INFO)
        return int(syscall(SYS_getsockopt, socket, level, name, value, size));
    ++interposed;
    std::memset(value, 0, *size);
    return 0;
}

extern "C" int setsockopt(int socket, int level, int name, const void* value,
                          socklen_t size) noexcept {
    if (!is_sandboxed || level != SOL_SOCKET || name != SO_BINDTODEVICE)
        return int(syscall(SYS_setsockopt, socket, level, name, value, size));
    ++interposed;
    return errno = EPERM, -1;
}

extern "C" int prctl(int option, ...) noexcept {
    va_list list;
    va_start(list, option);
    std::array<unsigned long, 4> arguments{};
    for (unsigned long& each : arguments) each = va_arg(list, unsigned long);
    va_end(list);
    if (option == PR_SET_PTRACER && arguments[0] == PR_SET_PTRACER_ANY) ++interposed;
    return int(syscall(SYS_prctl, option, arguments[0], arguments[1], arguments[2], arguments[3]));
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace ferry::test {

TEST_CASE("where TCP_INFO tells nothing, a stall is found by the missing acknowledgements") {
    const Sandbox sandbox;
    Job job(2);
    job.open_all({{"btl", "tcp"}});
    std::atomic<bool> is_silent = false;
    const Relay relay(job.record(0), [&](const Relay::Piece& piece) {
        return is_silent && piece.connection == 0 ? Relay::Verdict::silence : Relay::Verdict::pass;
    });
    job.show(1, 0, relay.record());
    REQUIRE(deliver(job, 1, 0) == FERRY_DONE);
    is_silent = true;
    CHECK(deliver(job, 1, 0) == FERRY_DONE);
    CHECK((relay.faults() > 0 && interposed > 0));
    CHECK(job[1].endpoint(0).counters().resumes == 1);
}

TEST_CASE("a dial that may not be bound to its interface goes by its source address") {
    const Sandbox sandbox;
    Job job(1);
    job.open_all({{"btl", "tcp"}});
    net::Route route = route_to(job.record(0));
    route.source = route.address;
    route.device = if_nametoindex("lo");
    CHECK(connect_to(route));
    CHECK(interposed > 0);
}

TEST_CASE("other processes are allowed to attach only if a parameter says so") {
    const bool allows = GENERATE(false, true);
    interposed = 0;
    Job job(1);
    job.open(0, allows ? Settings{{"btl_sm_allow_ptrace", "1"}} : Settings());
    CHECK(interposed == (allows ? 1U : 0U));
}

}  // namespace ferry::test
