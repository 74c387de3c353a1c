// What MPI asks of a PML, between ranks 0 and 1. Each argument names a check.
#include <array>
#include <climits>
#include <csignal>
#include <numeric>

#include "checks.hpp"

namespace {

using namespace ferry::test;

constexpr std::array sizes{0, 5, 60'000, 700'001};

int peer() {
    return 1 - rank_in();
}

int count_of(const MPI_Status& status, MPI_Datatype type = MPI_BYTE) {
    int count = -1;
    MPI_Get_count(&status, type, &count);
    return count;
}

void expect(int source, int tag, int size, MPI_Comm comm = MPI_COMM_WORLD) {
    std::vector<std::byte> in(unsigned(size) + 8);
    MPI_Status status;
    MPI_Recv(in.data(), size + 8, MPI_BYTE, source, tag, comm, &status);
    REQUIRE(count_of(status) == size);
    REQUIRE(matches(std::span(in).first(unsigned(size)), unsigned(size), unsigned(status.MPI_TAG)));
}

// A buffered send returns, and its buffer is reused, before there is any receive.
void buffered() {
    std::vector<std::byte> attached(3'000'000);
    MPI_Buffer_attach(attached.data(), int(attached.size()));
    for (const int size : sizes) {
        auto out = pattern(unsigned(size), 1);
        MPI_Bsend(out.data(), size, MPI_BYTE, peer(), 1, MPI_COMM_WORLD);
        out = pattern(unsigned(size), 2);
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Ibsend(out.data(), size, MPI_BYTE, peer(), 2, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        std::ranges::fill(out, std::byte{});
        expect(peer(), 2, size);
        expect(peer(), 1, size);
    }
    void* address = nullptr;
    int size = 0;
    MPI_Buffer_detach(static_cast<void*>(&address), &size);
}

void buffer_overflow() {
    static std::array<std::byte, 100'000> attached;
    MPI_Buffer_attach(attached.data(), int(attached.size()));
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    const std::vector<std::byte> out(attached.size() + 1);
    REQUIRE(class_of(MPI_Bsend(out.data(), int(out.size()), MPI_BYTE, peer(), 3, MPI_COMM_WORLD)) ==
            MPI_ERR_BUFFER);
}

void synchronous() {
    for (const int size : sizes) {
        const auto out = pattern(unsigned(size), 1);
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Issend(out.data(), size, MPI_BYTE, peer(), 1, MPI_COMM_WORLD, &request);
        MPI_Probe(peer(), 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(MPI_COMM_WORLD);
        int is_done = 0;
        MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
        REQUIRE(is_done == 0);
        MPI_Barrier(MPI_COMM_WORLD);
        expect(peer(), 1, size);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

// Each mode, three times over, with a datatype and a communicator that have been freed.
void restart(std::initializer_list<decltype(&MPI_Send_init)> modes) {
    constexpr int count = 30'000;
    std::vector<std::byte> attached(1'000'000);
    MPI_Buffer_attach(attached.data(), int(attached.size()));
    for (const auto init : modes) {
        MPI_Comm comm = MPI_COMM_NULL;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        MPI_Datatype strided = MPI_DATATYPE_NULL;
        MPI_Type_vector(count, 1, 2, MPI_INT, &strided);
        MPI_Type_commit(&strided);
        std::vector<int> out(2 * std::size_t{count});
        std::vector<int> in(out.size());
        std::array<MPI_Request, 2> requests{};
        MPI_Recv_init(in.data(), 1, strided, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, requests.data());
        init(out.data(), 1, strided, peer(), 4, comm, &requests[1]);
        MPI_Type_free(&strided);
        MPI_Comm_free(&comm);
        for (int round = 1; round <= 3; ++round) {
            std::iota(out.begin(), out.end(), round);
            MPI_Start(requests.data());
            MPI_Barrier(MPI_COMM_WORLD);
            MPI_Start(&requests[1]);
            std::array<MPI_Status, 2> statuses{};
            MPI_Waitall(2, requests.data(), statuses.data());
            REQUIRE(statuses[0].MPI_SOURCE == peer() && statuses[0].MPI_TAG == 4);
            for (std::size_t i = 0; i < in.size(); ++i) REQUIRE(in[i] == (i % 2 == 0 ? out[i] : 0));
        }
        for (MPI_Request& each : requests) MPI_Request_free(&each);
    }
    void* address = nullptr;
    int size = 0;
    MPI_Buffer_detach(static_cast<void*>(&address), &size);
}

void persistent() {
    restart({MPI_Send_init, MPI_Ssend_init, MPI_Rsend_init});
}

void persistent_buffered() {
    restart({MPI_Bsend_init});
}

void probes() {
    for (const int size : sizes) {
        const std::array out{pattern(unsigned(size), INT_MAX), pattern(unsigned(size), 0)};
        std::array<MPI_Request, 2> sends{};
        MPI_Isend(out[0].data(), size, MPI_BYTE, peer(), INT_MAX, MPI_COMM_WORLD, sends.data());
        MPI_Isend(out[1].data(), size, MPI_BYTE, peer(), 0, MPI_COMM_WORLD, &sends[1]);
        MPI_Status status;
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        REQUIRE(status.MPI_SOURCE == peer() && status.MPI_TAG == INT_MAX &&
                count_of(status) == size);
        MPI_Message message = MPI_MESSAGE_NULL;
        MPI_Mprobe(peer(), MPI_ANY_TAG, MPI_COMM_WORLD, &message, &status);
        expect(MPI_ANY_SOURCE, MPI_ANY_TAG, size);
        std::vector<std::byte> in(out[0].size());
        MPI_Mrecv(in.data(), size, MPI_BYTE, &message, &status);
        REQUIRE(message == MPI_MESSAGE_NULL && status.MPI_TAG == INT_MAX && in == out[0]);
        int found = 1;
        MPI_Improbe(peer(), MPI_ANY_TAG, MPI_COMM_WORLD, &found, &message, &status);
        REQUIRE(found == 0);
        MPI_Waitall(2, sends.data(), MPI_STATUSES_IGNORE);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

// The receive takes none of the collective's messages, and none after it has been canceled.
void cancel() {
    int value = 1;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
    int sum = 1;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Cancel(&request);
    MPI_Status status;
    MPI_Wait(&request, &status);
    int is_canceled = 0;
    MPI_Test_cancelled(&status, &is_canceled);
    REQUIRE(is_canceled == 1);
    MPI_Barrier(MPI_COMM_WORLD);
    exchange(MPI_COMM_WORLD, peer(), peer(), 4);
    REQUIRE(value == 1 && sum == 2);
}

void freed_requests() {
    const auto out = pattern(500'000, 1);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(out.data(), int(out.size()), MPI_BYTE, peer(), 1, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
    expect(peer(), 1, int(out.size()));
    MPI_Barrier(MPI_COMM_WORLD);
}

// The same tag in each, and ranks that differ from those of the world.
void communicators() {
    MPI_Comm reversed = MPI_COMM_NULL;
    MPI_Comm between = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank_in(), &reversed);
    MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, peer(), 9, &between);
    const std::array comms{MPI_COMM_WORLD, reversed, between};
    const std::array peers{peer(), rank_in(), 0};
    for (unsigned i = 0; i < comms.size(); ++i)
        MPI_Send(&i, 1, MPI_UNSIGNED, peers[i], 1, comms[i]);
    for (unsigned i = comms.size(); i-- > 0;) {
        unsigned got = 9;
        MPI_Status status;
        MPI_Recv(&got, 1, MPI_UNSIGNED, MPI_ANY_SOURCE, 1, comms[i], &status);
        REQUIRE(got == i && status.MPI_SOURCE == peers[i]);
    }
    MPI_Comm_free(&reversed);
    MPI_Comm_free(&between);
}

// The second communicator gets the first one's index.
void unreceived() {
    for (int round = 1; round <= 2; ++round) {
        MPI_Comm comm = MPI_COMM_NULL;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        MPI_Send(&round, 1, MPI_INT, peer(), round, comm);
        MPI_Status status;
        MPI_Probe(peer(), MPI_ANY_TAG, comm, &status);
        REQUIRE(status.MPI_TAG == round);
        MPI_Comm_free(&comm);
    }
}

// MPI_Finalize then frees it, which takes messages.
void unfreed_window() {
    static long word = 0;
    MPI_Win window = MPI_WIN_NULL;
    MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
}

// Neither rank receives until it has sent all of its own, which only eager sends allow.
void head_to_head() {
    const auto out = pattern(10'000, 1);
    for (int i = 0; i < 2000; ++i)
        MPI_Send(out.data(), 10'000, MPI_BYTE, peer(), 1, MPI_COMM_WORLD);
    for (int i = 0; i < 2000; ++i) expect(peer(), 1, 10'000);
}

// osc/rdma gives its windows a name, and osc/sm does not.
void allocated_window() {
    void* base = nullptr;
    MPI_Win window = MPI_WIN_NULL;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    std::array<char, MPI_MAX_OBJECT_NAME> name{};
    int length = 0;
    MPI_Win_get_name(window, name.data(), &length);
    print_line(name.data());
    MPI_Win_free(&window);
}

// The sender stops, ferry's thread and all, as soon as it has waited for its sends.
void waited_sends() {
    std::array<int, 3> pids{getpid(), getpid(), getpid()};
    exchange(MPI_COMM_WORLD, peer(), peer(), 8);
    if (rank_in() == 0) {
        std::array<MPI_Request, 3> sends{};
        for (std::size_t i = 0; i < sends.size(); ++i)
            MPI_Isend(&pids[i], 1, MPI_INT, 1, 1, MPI_COMM_WORLD, &sends[i]);
        MPI_Waitall(sends.size(), sends.data(), MPI_STATUSES_IGNORE);
        raise(SIGSTOP);
        return announce("continued");
    }
    for (int& pid : pids) MPI_Recv(&pid, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (; !has_happened("continued"); usleep(1000)) kill(pids[0], SIGCONT);
}

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    for (char** name = argv; name[1] != nullptr; ++name) {
        run_check(name, {{"buffered", buffered},
                         {"buffer-overflow", buffer_overflow},
                         {"synchronous", synchronous},
                         {"persistent", persistent},
                         {"persistent-buffered", persistent_buffered},
                         {"probes", probes},
                         {"cancel", cancel},
                         {"freed-requests", freed_requests},
                         {"communicators", communicators},
                         {"unreceived", unreceived},
                         {"unfreed-window", unfreed_window},
                         {"waited-sends", waited_sends},
                         {"allocated-window", allocated_window},
                         {"head-to-head", head_to_head}});
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank_in() == 0) print_line(name[1]);
    }
    return MPI_Finalize();
}
