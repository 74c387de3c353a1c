// Ordinary MPI programs for Open MPI 4.1 and 5.0. The first argument names one.
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <climits>
#include <sstream>

#include "checks.hpp"

namespace {

using namespace ferry::test;

char** arguments = nullptr;

void truncate_receives() {
    constexpr int sent = 1'000'000;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    const auto out = pattern(sent, 1);
    for (const int room : {100'000, 1000, 0}) {
        if (rank_in() == 0) {
            REQUIRE(MPI_Send(out.data(), sent, MPI_BYTE, 1, 0, MPI_COMM_WORLD) == MPI_SUCCESS);
            continue;
        }
        std::vector<std::byte> in(sent);
        const int error =
            MPI_Recv(in.data(), room / 4, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        REQUIRE(class_of(error) == MPI_ERR_TRUNCATE);
        REQUIRE(std::equal(in.begin(), in.begin() + room, out.begin()));
        REQUIRE(std::count(in.begin() + room, in.end(), std::byte{}) == sent - room);
    }
}

// Each rank's table of regions changes while the others look memory up in it. The region that comes
// and goes lies above the one that is read, since osc/rdma can miss an entry that moves in its
// sorted table, over any BTL.
void attach_while_others_read() {
    int size = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const int next = (rank_in() + 1) % size;
    MPI_Win window = MPI_WIN_NULL;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    std::vector<long> memory(1 << 17, rank_in());
    MPI_Win_attach(window, memory.data(), sizeof(long));
    std::vector<MPI_Aint> places(static_cast<std::size_t>(size));
    MPI_Get_address(memory.data(), &places[unsigned(rank_in())]);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_AINT, places.data(), 1, MPI_AINT, MPI_COMM_WORLD);
    MPI_Win_lock_all(0, window);
    for (int round = 0; round < 50; ++round) {
        round % 2 == 0 ? MPI_Win_attach(window, &memory.back(), sizeof(long))
                       : MPI_Win_detach(window, &memory.back());
        long got = -1;
        MPI_Get(&got, 1, MPI_LONG, next, places[unsigned(next)], 1, MPI_LONG, window);
        MPI_Win_flush(next, window);
        REQUIRE(got == next);
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

// The very operations with which osc/rdma deadlocks on its own lock, on the program's words.
void imitate_the_regions_lock() {
    std::array<long, 3> words{};
    MPI_Win window = MPI_WIN_NULL;
    MPI_Win_create(words.data(), sizeof words, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD,
                   &window);
    const int peer = 1 - rank_in();
    const long unlocked = 0;
    const long locked = LONG_MIN;
    const long one = 1;
    std::array<long, 3> seen{};
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, peer, 0, window);
    MPI_Compare_and_swap(&locked, &unlocked, seen.data(), MPI_LONG, peer, 0, window);
    MPI_Win_flush(peer, window);
    MPI_Get(&seen[1], 1, MPI_LONG, peer, 2, 1, MPI_LONG, window);
    MPI_Win_flush(peer, window);
    MPI_Fetch_and_op(&one, &seen[2], MPI_LONG, peer, 0, MPI_SUM, window);
    MPI_Win_unlock(peer, window);
    MPI_Win_free(&window);
    REQUIRE(seen[2] == locked && words[0] == locked + 1);
}

void put_to_a_vanished_rank() {
    std::vector<std::byte> memory(1 << 20);
    MPI_Win window = MPI_WIN_NULL;
    MPI_Win_create(memory.data(), MPI_Aint(memory.size()), 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                   &window);
    if (rank_in() == 1) {
        await("put");
        vanish();
    }
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
    for (;;) {
        MPI_Put(memory.data(), int(memory.size()), MPI_BYTE, 1, 0, int(memory.size()), MPI_BYTE,
                window);
        MPI_Win_flush(1, window);
        announce("put");
    }
}

// Returns in the parent and in its one child, once they have talked.
MPI_Comm meet_child(bool& is_child) {
    MPI_Comm other = MPI_COMM_NULL;
    MPI_Comm_get_parent(&other);
    is_child = other != MPI_COMM_NULL;
    if (!is_child) {
        MPI_Comm_spawn(arguments[0], arguments + 1, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                       MPI_ERRCODES_IGNORE);
    }
    exchange(other, 0, 0, 8);
    exchange(other, 0, 0, 1'000'000);
    return other;
}

void spawn_one() {
    bool is_child = false;
    MPI_Comm other = meet_child(is_child);
    MPI_Comm_disconnect(&other);
}

pid_t pid_of(MPI_Comm other) {
    pid_t pid = getpid();
    MPI_Sendrecv_replace(&pid, 1, MPI_INT, 0, 0, 0, 0, other, MPI_STATUS_IGNORE);
    return pid;
}

void lose_a_former_child() {
    bool is_child = false;
    MPI_Comm other = meet_child(is_child);
    const pid_t parent = pid_of(other);
    MPI_Comm_disconnect(&other);
    if (is_child) {
        await("disconnected");
        vanish(parent);
    }
    dup2(creat("log", 0600), STDERR_FILENO);
    announce("disconnected");
    std::ostringstream log;
    while (log.str().find("is lost") == std::string::npos) {
        make_progress();
        log.str("");
        log.clear();
        log << std::ifstream("log").rdbuf();
    }
    make_progress();
    exchange(MPI_COMM_WORLD, 0, 0, 8);
    end_job("survived");
}

void lose_a_connected_child() {
    bool is_child = false;
    MPI_Comm other = meet_child(is_child);
    const pid_t parent = pid_of(other);
    if (is_child) {
        await("talked");
        vanish(parent);
    }
    announce("talked");
    MPI_Recv(nullptr, 0, MPI_BYTE, 0, 0, other, MPI_STATUS_IGNORE);
}

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    arguments = argv;
    run_check(argv, {{"truncate", truncate_receives},
                     {"attach", attach_while_others_read},
                     {"imitate", imitate_the_regions_lock},
                     {"put", put_to_a_vanished_rank},
                     {"spawn", spawn_one},
                     {"former-child", lose_a_former_child},
                     {"connected-child", lose_a_connected_child}});
    return MPI_Finalize();
}
