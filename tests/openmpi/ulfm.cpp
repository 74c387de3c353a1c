// Programs in which rank 0 outlives rank 1 under ULFM. The first argument names one.
#include <algorithm>
#include <csignal>

#include "checks.hpp"
#include "framework/adapters/openmpi/opal.hpp"

// clang-format off
#include <mpi-ext.h>
// clang-format on

extern "C" int ompi_errhandler_proc_failed_internal(opal_proc_t* proc, int status, bool forward);

namespace {

using namespace ferry::test;

constexpr int large = 32 << 20;
pid_t victim = 0;

// By a file, so that no message goes from rank 0 to rank 1.
void introduce_victim() {
    if (rank_in() == 1) {
        std::ofstream("pid") << getpid();
        announce("introduced");
    }
    await("introduced");
    std::ifstream("pid") >> victim;
}

void await_stop() {
    for (std::string state; state != "T"; usleep(1000))
        std::ifstream("/proc/" + std::to_string(victim) + "/stat") >> state >> state >> state;
}

// As ULFM's detector does when a process misses its heartbeats, but at a moment of our choice.
void declare_victim_failed(bool tells_others = false) {
    ompi_errhandler_proc_failed_internal(opal_proc_for_name({OPAL_PROC_MY_NAME.jobid, 1}), 0,
                                         tells_others);
}

bool is_failure(int error) {
    return class_of(error) == MPIX_ERR_PROC_FAILED;
}

// The victim vanishes, so that ferry is the only one to notice.
void only_receive() {
    if (rank_in() == 1) {
        MPI_Send(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        while (!has_happened("received")) make_progress();
        vanish();
    }
    MPI_Recv(nullptr, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    announce("received");
    REQUIRE(is_failure(MPI_Recv(nullptr, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)));
    end_job("survived");
}

// Returns in rank 0 with the get of a message under way, and in rank 1 once it has been continued.
MPI_Request start_get_from_stopped_victim(std::vector<std::byte>& buffer) {
    exchange(MPI_COMM_WORLD, 1 - rank_in(), 1 - rank_in(), 8);
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank_in() == 1) {
        std::ranges::fill(buffer, std::byte{1});
        MPI_Isend(buffer.data(), large, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &request);
        while (!has_happened("probed")) make_progress();
        std::raise(SIGSTOP);
        return request;
    }
    MPI_Probe(1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    announce("probed");
    await_stop();
    MPI_Irecv(buffer.data(), large, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &request);
    make_progress();
    return request;
}

// The survivors shrink the world, use it and finalize.
void die_during_a_get() {
    if (rank_in() < 2) {
        std::vector<std::byte> buffer(large);
        MPI_Request request = start_get_from_stopped_victim(buffer);
        kill(victim, SIGKILL);
        REQUIRE(is_failure(MPI_Wait(&request, MPI_STATUS_IGNORE)));
    }
    MPI_Comm survivors = MPI_COMM_NULL;
    MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors);
    const int peer = 1 - rank_in(survivors);
    for (int round = 0; round < 10; ++round) exchange(survivors, peer, peer, 1'000'000);
    MPI_Comm_free(&survivors);
    print_line("survived");
}

void come_back_during_a_get() {
    std::vector<std::byte> buffer(large);
    MPI_Request request = start_get_from_stopped_victim(buffer);
    if (rank_in() == 1) {
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        announce("send ended");
        vanish();
    }
    declare_victim_failed();
    REQUIRE(is_failure(MPI_Wait(&request, MPI_STATUS_IGNORE)));
    kill(victim, SIGCONT);
    // Without MPI, as a program that computes with the buffer that it has been given back.
    await("send ended");
    REQUIRE(std::ranges::count(buffer, std::byte{}) == large);
    end_job("survived");
}

void come_back_to_queued_sends() {
    constexpr int each = 16 << 10;
    exchange(MPI_COMM_WORLD, 1 - rank_in(), 1 - rank_in(), 8);
    if (rank_in() == 1) {
        await("talked");
        std::raise(SIGSTOP);
        std::vector<std::byte> in(each);
        while (MPI_Recv(in.data(), each, MPI_BYTE, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE) ==
               MPI_SUCCESS) {
            if (in.back() != std::byte{}) end_job("received what was written after the send");
        }
        announce("receives ended");
        vanish();
    }
    announce("talked");
    await_stop();
    std::vector<std::byte> out(large);
    std::vector<MPI_Request> sends(large / each);
    for (std::size_t i = 0; i < sends.size(); ++i)
        MPI_Isend(&out[i * each], each, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &sends[i]);
    declare_victim_failed();
    const auto failed = std::ranges::count_if(
        sends, [](MPI_Request& send) { return is_failure(MPI_Wait(&send, MPI_STATUS_IGNORE)); });
    REQUIRE(failed > 0);
    std::ranges::fill(out, std::byte{1});
    kill(victim, SIGCONT);
    await("receives ended");
    end_job("survived");
}

// The victim finds its link closed, and Open MPI ends it once it has heard of its own failure.
void come_back_after_the_verdict() {
    exchange(MPI_COMM_WORLD, 1 - rank_in(), 1 - rank_in(), 8);
    if (rank_in() == 1) {
        await("talked");
        std::raise(SIGSTOP);
        for (;;) make_progress();
    }
    announce("talked");
    await_stop();
    declare_victim_failed(true);
    make_progress();
    kill(victim, SIGCONT);
    while (kill(victim, 0) == 0) make_progress();
    // No report from the victim is meant to come, so there is no condition to wait for.
    for (const double end = MPI_Wtime() + 0.2; MPI_Wtime() < end;) make_progress();
    end_job("survived");
}

// Open MPI 5.0.7 hangs in MPI_Finalize if its detector has a thread, whatever the BTL.
void only_talk() {
    for (int round = 0; round < 10; ++round)
        exchange(MPI_COMM_WORLD, 1 - rank_in(), 1 - rank_in(), 100'000);
    if (rank_in() == 0) end_job("talked");
    for (;;) make_progress();
}

// The operation is under way when the victim is killed, or is declared failed and stays stopped.
template <bool Reads, bool Killed>
void lose_a_window() {
    std::vector<std::byte> memory(large);
    MPI_Win window = MPI_WIN_NULL;
    MPI_Win_create(memory.data(), large, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    if (rank_in() == 1) {
        await("locked");
        std::raise(SIGSTOP);
    }
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
    MPI_Get(memory.data(), 8, MPI_BYTE, 1, 0, 8, MPI_BYTE, window);
    MPI_Win_flush(1, window);
    announce("locked");
    await_stop();
    Reads ? MPI_Get(memory.data(), large, MPI_BYTE, 1, 0, large, MPI_BYTE, window)
          : MPI_Put(memory.data(), large, MPI_BYTE, 1, 0, large, MPI_BYTE, window);
    Killed ? void(kill(victim, SIGKILL)) : declare_victim_failed();
    MPI_Win_flush(1, window);
    kill(victim, SIGKILL);
    end_job("flushed");
}

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    introduce_victim();
    run_check(argv, {{"only-receive", only_receive},
                     {"only-talk", only_talk},
                     {"die-during-get", die_during_a_get},
                     {"return-during-get", come_back_during_a_get},
                     {"return-to-sends", come_back_to_queued_sends},
                     {"return-after-verdict", come_back_after_the_verdict},
                     {"put-to-killed", lose_a_window<false, true>},
                     {"put-to-silent", lose_a_window<false, false>},
                     {"get-from-killed", lose_a_window<true, true>}});
    return MPI_Finalize();
}
