// Programs that use MPI Sessions. The first argument names one.
#include <array>
#include <thread>

#include "checks.hpp"

namespace {

using namespace ferry::test;

char** arguments = nullptr;

// With a communicator of the whole job.
struct Session {
    explicit Session(const char* level = "MPI_THREAD_SINGLE") {
        MPI_Info info = MPI_INFO_NULL;
        MPI_Info_create(&info);
        MPI_Info_set(info, "thread_level", level);
        MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &handle);
        MPI_Info_free(&info);
        MPI_Group group = MPI_GROUP_NULL;
        MPI_Group_from_session_pset(handle, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, level, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        MPI_Group_free(&group);
        MPI_Comm_rank(comm, &rank);
        MPI_Comm_size(comm, &size);
    }
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;
    ~Session() {
        MPI_Comm_free(&comm);
        MPI_Session_finalize(&handle);
    }

    MPI_Session handle = MPI_SESSION_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    int rank = 0;
    int size = 0;
};

// Rank 0 receives only when the senders have gone, and ob1 then replies to each one's first
// message.
void outlive_the_senders() {
    int rank = 0;
    {
        const Session session;
        rank = session.rank;
        if (rank != 0) MPI_Send(&rank, 1, MPI_INT, 0, 0, session.comm);
        for (int sender = 1; rank == 0 && sender < session.size; ++sender)
            await("gone." + std::to_string(sender));
        for (int sender = 1; rank == 0 && sender < session.size; ++sender) {
            int got = 0;
            MPI_Recv(&got, 1, MPI_INT, sender, 0, session.comm, MPI_STATUS_IGNORE);
            REQUIRE(got == sender);
        }
    }
    announce("gone." + std::to_string(rank));
}

void use_threads_in_a_new_session() {
    const Session session("MPI_THREAD_MULTIPLE");
    const int peer = 1 - session.rank;
    exchange(session.comm, peer, peer, 8);
    std::array<std::jthread, 4> threads;
    for (int tag = 0; tag < 4; ++tag) {
        threads[unsigned(tag)] = std::jthread([&, tag] {
            for (std::size_t i = 0; i < 300; ++i)
                exchange(session.comm, peer, peer, mixed_size(i, 100'000), tag);
        });
    }
}

void add_threads_to_a_session() {
    const Session first;
    use_threads_in_a_new_session();
}

void add_threads_to_the_world() {
    MPI_Init(nullptr, nullptr);
    use_threads_in_a_new_session();
    MPI_Finalize();
}

// The parent's second start of Open MPI meets the child's first.
void spawn_after_a_restart() {
    {
        const Session first;
        exchange(first.comm, 0, 0, 8);
    }
    MPI_Init(nullptr, nullptr);
    MPI_Comm child = MPI_COMM_NULL;
    MPI_Comm_spawn(arguments[2], arguments + 3, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &child,
                   MPI_ERRCODES_IGNORE);
    exchange(child, 0, 0, 8);
    exchange(child, 0, 0, 1'000'000);
    MPI_Comm_disconnect(&child);
    MPI_Finalize();
}

}  // namespace

int main(int /*argc*/, char** argv) {
    arguments = argv;
    run_check(argv, {{"outlive", outlive_the_senders},
                     {"threads-after-session", add_threads_to_a_session},
                     {"threads-after-init", add_threads_to_the_world},
                     {"respawn", spawn_after_a_restart}});
}
