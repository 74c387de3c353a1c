// What this rank's own process or kernel refuses: buffers, memory, threads, netlink and membarrier.
#include <fcntl.h>
#include <linux/membarrier.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <csignal>
#include <thread>

#include "tests/support/catch.hpp"
#include "tests/support/job.hpp"
#include "tests/support/says.hpp"
#include "tests/support/seccomp.hpp"

namespace ferry::test {
namespace {

// Runs `scene` in the child of a fork, where it may spoil the process, and returns its account.
std::string account_of(const std::function<std::string()>& scene) {
    constexpr std::size_t room = 1 << 16;
    auto* shared = static_cast<char*>(
        mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    const bool ended = in_child([&]() noexcept {
        alarm(120);
        return scene().copy(shared, room - 1) > 0;
    });
    std::string account = ended ? shared : "the child hung or crashed";
    munmap(shared, room);
    return account;
}

std::string outcome(Status status, Job& job, std::uint32_t rank) {
    return ferry_status_text(status) + (": " + job.log(rank));
}

void refuse_threads() {
    refuse_call(SYS_clone, EAGAIN);
    constexpr std::uint32_t clone3 = 435;  // On every architecture. Older headers lack it.
    refuse_call(clone3, EAGAIN);
}

}  // namespace

TEST_CASE("a buffer that the kernel cannot touch fails a tcp transfer with that reason") {
    const bool puts = GENERATE(false, true);
    const bool is_the_region = GENERATE(false, true);
    CAPTURE(puts, is_the_region);
    constexpr std::size_t size = 4 << 20;
    std::vector<std::byte> good(size);
    const std::span bad(static_cast<std::byte*>(mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
                        size);
    // Well within a chunk, which no copy in user space reaches.
    REQUIRE(mprotect(&bad[size / 8 * 7], size / 16, PROT_NONE) == 0);
    Job job(2);
    job.open_all({{"btl", "tcp"}});
    const Region region = job[1].expose(is_the_region ? bad : good);
    Endpoint target = job[0].endpoint(1);
    Request request;
    puts ? target.put(is_the_region ? good : bad, region.key(), 0, request)
         : target.get(is_the_region ? good : bad, region.key(), 0, request);
    Endpoint origin = job[1].endpoint(0);
    origin.connect();
    REQUIRE(job.run_until([&] { return request.finished() && origin.connect() < 0; }));

    const std::uint32_t owner = is_the_region ? 1 : 0;
    CHECK(request.status() == (is_the_region ? FERRY_PEER_LOST : FERRY_BAD_BUFFER));
    CHECK(job[owner].endpoint(1 - owner).connect() == FERRY_BAD_BUFFER);
    CHECK(says(job.log(owner), "bad-buffer"));
    CHECK_THAT(job.log(owner), Contains("Bad address"));
    CHECK(says(job.log(1 - owner), "given-up-by-peer"));
    munmap(bad.data(), size);
}

TEST_CASE("a link on which the kernel runs out of memory fails with that reason") {
    const auto [component, call] = GENERATE(
        table<std::string, int>({{"tcp", SYS_sendto}, {"tcp", SYS_recvfrom}, {"sm", SYS_recvmsg}}));
    CAPTURE(component, call);
    const std::string account = account_of([component = component, call = call] {
        Job job(2);
        job.open_all({{"btl", component}});
        if (deliver(job, 0, 1) != FERRY_DONE) return job.log(0);
        refuse_call(std::uint32_t(call), ENOMEM);
        // An sm link reads its socket only when it is woken.
        job.run_until([&] { return ferry_arm(job[0].handle()) == FERRY_DONE; });
        job[1].endpoint(0).send(0, {});
        job[0].endpoint(1).send(0, {});
        job.run_until(0, [&] { return job[0].endpoint(1).connect() < 0; });
        return outcome(job[0].endpoint(1).connect(), job, 0);
    });
    CHECK(account.starts_with(ferry_status_text(FERRY_NO_RESOURCES)));
    CHECK(says(account, "channel-out-of-memory"));
}

TEST_CASE("a link that cannot be made for want of memory fails with that reason") {
    const std::uint32_t dialer = GENERATE(0U, 1U);
    const std::string account = account_of([dialer] {
        Job job(2);
        job.open_all({{"btl", "sm"}, {"btl_base_connect_timeout", "1000"}});
        refuse_call(SYS_ftruncate, ENOMEM);
        return outcome(deliver(job, dialer, 1 - dialer), job, dialer);
    });
    CAPTURE(account);
    // The leader makes its memory first.
    CHECK(account.starts_with(
        ferry_status_text(dialer == 0 ? FERRY_NO_RESOURCES : FERRY_UNREACHABLE)));
    CHECK(says(account, "refused-memory") == (dialer == 1));
    CHECK(says(account, "advice-memory"));
}

TEST_CASE("a context that cannot watch its descriptors says so and fails what is pending") {
    const std::string account = account_of([] {
        Job job(2);
        job.open_all({{"btl", "tcp"}});
        dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);  // For libevent's own warnings.
        refuse_call(SYS_epoll_ctl, ENOMEM);
        std::string why;
        job[0].on_end([&](Endpoint, Status, std::string_view text) { why = text; });
        const Status status = deliver(job, 0, 1);
        job.run_until([&] { return !why.empty(); });
        return outcome(status, job, 0) + why;
    });
    CAPTURE(account);
    CHECK(account.starts_with(ferry_status_text(FERRY_NO_RESOURCES)));
    CHECK(says(account, "system-error", "context-failed"));
    CHECK_THAT(account, Contains("Cannot allocate memory"));
}

TEST_CASE("a context connects and speaks though no thread can be started after it opens") {
    const std::string account = account_of([] {
        Job job(2);
        job.open_all();
        refuse_threads();
        try {
            std::thread([] {}).join();
            return std::string("a thread was started");
        } catch (const std::system_error&) {
            job[1].endpoint(0).send(9, {});
            const Status status = deliver(job, 1, 0);
            job[1].endpoint(0).send(9, {});
            job.run_until([&] { return !job.log(0).empty(); });
            return outcome(status, job, 0);
        }
    });
    CHECK(account.starts_with(ferry_status_text(FERRY_DONE)));
    CHECK(says(account, "no-handler"));
}

TEST_CASE("a context that cannot have its threads does not open and names the limit") {
    const std::string account = account_of([] {
        Job job(1);
        refuse_threads();
        try {
            job.open(0);
            return std::string("it opened");
        } catch (const Error& error) {
            return outcome(error.status(), job, 0);
        }
    });
    CHECK(account.starts_with(ferry_status_text(FERRY_NO_RESOURCES)));
    CHECK_THAT(account,
               Contains("the thread ferry-log cannot be started") && Contains("ulimit -u"));
}

TEST_CASE("a target that is away is served though membarrier's registration is refused") {
    CHECK(account_of([] {
              std::thread(pause).detach();  // As under MPI, the process has threads already.
              refuse_call(SYS_membarrier, EPERM, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
              Job job(2);
              job.open_all({{"btl", "tcp"}});
              std::array<std::byte, 8> memory{};
              const Region region = job[1].expose(memory);
              const int word = 1;
              Request request;
              job[0].endpoint(1).put(bytes_of(word), region.key(), 0, request);
              job.run_until(0, [&] { return request.finished(); });
              return outcome(request.status(), job, 0);
          }) == "done: ");
}

TEST_CASE("ranks meet in a sandbox that refuses netlink") {
    const std::string component = GENERATE("sm", "tcp");
    CHECK(account_of([&] {
              refuse_call(SYS_socket, EPERM, AF_NETLINK);
              if (socket(AF_NETLINK, SOCK_RAW, 0) >= 0) return std::string("netlink is allowed");
              Job job(2);
              job.open_all({{"btl", component}, {"btl_tcp_if_include", "l[a-o]*"}});
              return outcome(deliver(job, 0, 1), job, 0);
          }) == "done: ");
}

TEST_CASE("no descriptor of ferry's takes the place of a closed standard one") {
    const std::string component = GENERATE("sm", "tcp");
    CHECK(account_of([&] {
              for (const int standard : {0, 1, 2}) close(standard);
              Job job(2);
              job.open_all({{"btl", component}});
              const Region region = job[0].allocate(8);
              std::string account = outcome(deliver(job, 0, 1), job, 0);
              for (const int standard : {0, 1, 2}) {
                  if (fcntl(standard, F_GETFD) >= 0) account += std::to_string(standard);
              }
              return account;
          }) == "done: ");
}

}  // namespace ferry::test
