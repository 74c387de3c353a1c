// Runs echo_peer as the other rank of a job of two.
#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "tests/support/catch.hpp"
#include "tests/support/job.hpp"

namespace ferry::test {

class EchoProcess {
public:
    EchoProcess(Job& job, std::uint32_t own_rank, std::string component, std::string timeout) {
        std::array<int, 2> in{};
        std::array<int, 2> out{};
        REQUIRE(pipe2(in.data(), O_CLOEXEC) + pipe2(out.data(), O_CLOEXEC) == 0);
        posix_spawn_file_actions_t actions;
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, in[0], 0);
        posix_spawn_file_actions_adddup2(&actions, out[1], 1);
        posix_spawn_file_actions_adddup2(&actions, log_, 2);
        std::string program =
            std::filesystem::read_symlink("/proc/self/exe").replace_filename("echo_peer");
        std::string rank = std::to_string(1 - own_rank);
        const std::array<char*, 5> arguments{program.data(), rank.data(), component.data(),
                                             timeout.data()};
        REQUIRE(posix_spawn(&pid_, program.c_str(), &actions, nullptr, arguments.data(), environ) ==
                0);
        posix_spawn_file_actions_destroy(&actions);
        close(out[1]);

        const RecordBytes ours = job.record(own_rank);
        REQUIRE(write(in[1], ours.data(), ours.size()) > 0);
        record.resize(4096);
        record.resize(
            std::size_t(std::max<ssize_t>(0, read(out[0], record.data(), record.size()))));
        for (const int end : {in[0], in[1], out[0]}) close(end);
        job.show(own_rank, 1 - own_rank, record);
    }
    EchoProcess(const EchoProcess&) = delete;
    EchoProcess& operator=(const EchoProcess&) = delete;
    ~EchoProcess() {
        kill(pid_, SIGKILL);
        waitpid(pid_, nullptr, 0);
        close(log_);
    }

    /// Whether it has ended, and how, and all that it has printed.
    [[nodiscard]] std::string account() const {
        siginfo_t info{};
        waitid(P_PID, id_t(pid_), &info, WEXITED | WNOWAIT | WNOHANG);
        std::string log(1 << 16, '\0');
        log.resize(std::size_t(std::max<ssize_t>(0, pread(log_, log.data(), log.size(), 0))));
        if (info.si_pid == 0) return "alive; " + log;
        return (info.si_code == CLD_EXITED ? "exit " : "signal ") + std::to_string(info.si_status) +
               "; " + log;
    }

    /// Returns once the signal has stopped, continued or killed the process.
    void signal(int number) const {
        kill(pid_, number);
        siginfo_t info{};
        const int change = number == SIGSTOP ? WSTOPPED : number == SIGCONT ? WCONTINUED : 0;
        waitid(P_PID, id_t(pid_), &info, WEXITED | WNOWAIT | change);
    }

    RecordBytes record;

private:
    pid_t pid_ = 0;
    int log_ = memfd_create("log", MFD_CLOEXEC);
};

/// Sends to an echo, and returns FERRY_DONE once the answer has come, or the error.
inline Status echo(Job& job, std::uint32_t own_rank) {
    Endpoint peer = job[own_rank].endpoint(1 - own_rank);
    const auto answered = std::make_shared<bool>(false);
    job[own_rank].on_message(1, [answered](Endpoint, Bytes) { *answered = true; });
    Request request;
    peer.send(1, {}, {}, request);
    REQUIRE(job.run_until(own_rank,
                          [&] { return request.finished() && (*answered || peer.connect() < 0); }));
    return *answered ? FERRY_DONE : peer.connect();
}

}  // namespace ferry::test
