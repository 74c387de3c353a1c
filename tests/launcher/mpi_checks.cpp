// An ordinary MPI program. Each argument names a check; rank 0 prints "ok NAME" for each.
#include <mpi.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>
#include <numeric>
#include <thread>

#include "tests/support/pattern.hpp"

namespace {

using ferry::test::matches;
using ferry::test::pattern;

int rank = 0;
int size = 0;
int next = 0;
int previous = 0;
char* program = nullptr;

#define REQUIRE(holds)                                                             \
    ((holds) ? 0                                                                   \
             : (std::fprintf(stderr, "rank %d: line %d failed\n", rank, __LINE__), \
                MPI_Abort(MPI_COMM_WORLD, 3)))

void shift(MPI_Comm comm, int to, int from, int tag, std::size_t bytes) {
    const auto out = pattern(bytes, bytes + unsigned(tag));
    std::vector<std::byte> in(bytes);
    MPI_Sendrecv(out.data(), int(bytes), MPI_BYTE, to, tag, in.data(), int(bytes), MPI_BYTE, from,
                 tag, comm, MPI_STATUS_IGNORE);
    REQUIRE(matches(in, bytes, bytes + unsigned(tag)));
}

void ring() {
    for (const std::size_t bytes :
         {0U, 1U, 10U, 11U, 256U, 257U, 499U, 65'536U, 65'700U, 5'000'001U}) {
        shift(MPI_COMM_WORLD, next, previous, 0, bytes);
        shift(MPI_COMM_WORLD, rank, rank, 0, bytes);
    }
    // More than any ring or window holds, so that inline sends give way to queued ones.
    constexpr int count = 3000;
    std::vector<std::vector<std::byte>> out;
    std::vector<MPI_Request> sends(count);
    for (std::size_t i = 0; i < count; ++i) {
        const auto& message = out.emplace_back(pattern(ferry::test::mixed_size(i, 200'000), i));
        (i % 7 == 0 ? MPI_Issend : MPI_Isend)(message.data(), int(message.size()), MPI_BYTE, next,
                                              1, MPI_COMM_WORLD, &sends[i]);
    }
    for (const auto& expected : out) {
        std::vector<std::byte> in(expected.size());
        MPI_Recv(in.data(), int(in.size()), MPI_BYTE, previous, 1, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
        REQUIRE(in == expected);
    }
    MPI_Waitall(count, sends.data(), MPI_STATUSES_IGNORE);
}

// A manager takes what comes from any rank, before it has sent to any. Each rank's are in order.
void wildcards() {
    constexpr int count = 50;
    const auto length = [](int source, int tag) {
        return ferry::test::mixed_size(unsigned(source * count + tag), 300'000);
    };
    for (int tag = 0; rank != 0 && tag < count; ++tag) {
        const auto out = pattern(length(rank, tag), unsigned(tag));
        MPI_Send(out.data(), int(out.size()), MPI_BYTE, 0, tag, MPI_COMM_WORLD);
    }
    std::map<int, int> next_tags;
    std::vector<std::byte> in(300'000);
    for (int i = 0; rank == 0 && i < count * (size - 1); ++i) {
        MPI_Status status{.MPI_SOURCE = MPI_ANY_SOURCE, .MPI_TAG = MPI_ANY_TAG};
        if (i % 2 == 0) MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        MPI_Recv(in.data(), int(in.size()), MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG,
                 MPI_COMM_WORLD, &status);
        int bytes = 0;
        MPI_Get_count(&status, MPI_BYTE, &bytes);
        REQUIRE(status.MPI_TAG == next_tags[status.MPI_SOURCE]++);
        REQUIRE(matches({in.data(), unsigned(bytes)}, length(status.MPI_SOURCE, status.MPI_TAG),
                        unsigned(status.MPI_TAG)));
    }
}

void collectives() {
    for (const int count : {1, 3000, 200'000}) {
        std::vector<int> values(static_cast<std::size_t>(count * size), rank + 1);
        MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, values.data(), count, MPI_INT, MPI_COMM_WORLD);
        MPI_Allreduce(MPI_IN_PLACE, values.data(), count * size, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        if (rank != 0) std::ranges::fill(values, 0);
        MPI_Bcast(values.data(), count * size, MPI_INT, 0, MPI_COMM_WORLD);
        for (int i = 0; i < count * size; ++i)
            REQUIRE(values[unsigned(i)] == (i / count + 1) * size);
    }
}

// Every third int is sent or received, or both.
void datatypes() {
    for (const int count : {1, 20, 5000, 700'000}) {
        MPI_Datatype strided = MPI_DATATYPE_NULL;
        MPI_Type_vector(count, 1, 3, MPI_INT, &strided);
        MPI_Type_commit(&strided);
        for (const auto& [from, to] : {std::pair<std::size_t, std::size_t>{3, 3}, {3, 1}, {1, 3}}) {
            std::vector<int> out(3 * std::size_t(count));
            std::vector<int> in(out.size(), -1);
            std::vector<int> expected = in;
            std::iota(out.begin(), out.end(), rank);
            for (std::size_t i = 0; i < std::size_t(count); ++i)
                expected[i * to] = int(i * from) + previous;
            MPI_Sendrecv(out.data(), from == 3 ? 1 : count, from == 3 ? strided : MPI_INT, next, 0,
                         in.data(), to == 3 ? 1 : count, to == 3 ? strided : MPI_INT, previous, 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            REQUIRE(in == expected);
        }
        MPI_Type_free(&strided);
    }
}

template <typename Word>
void accumulate_each_way(MPI_Win window, MPI_Aint place, MPI_Datatype type) {
    Word value = 0;
    const auto expect = [&](MPI_Op op, Word operand, Word result) {
        Word before = -1;
        MPI_Fetch_and_op(&operand, &before, type, next, place, op, window);
        MPI_Win_flush(next, window);
        REQUIRE(before == std::exchange(value, result));
    };
    expect(MPI_SUM, 12, 12);
    expect(MPI_BAND, 10, 8);
    expect(MPI_BOR, 3, 11);
    expect(MPI_BXOR, 6, 13);
    expect(MPI_MIN, -4, -4);
    expect(MPI_MAX, 5, 5);
    expect(MPI_LAND, 2, 1);
    expect(MPI_LXOR, 7, 0);
    expect(MPI_LOR, 9, 1);
    expect(MPI_REPLACE, -8, -8);
    const Word replacement = 77;
    Word before = 0;
    MPI_Compare_and_swap(&replacement, &value, &before, type, next, place, window);
    MPI_Win_flush(next, window);
    REQUIRE(before == std::exchange(value, replacement));
    expect(MPI_NO_OP, 0, 77);
}

// `first` and `target` are where the memory begins in rank 0's and the next rank's window.
void use_window(MPI_Win window, const std::byte* memory, MPI_Aint first, MPI_Aint target) {
    constexpr int bytes = 3'000'001;
    const auto out = pattern(bytes, unsigned(next));
    MPI_Win_fence(0, window);
    MPI_Put(out.data(), bytes, MPI_BYTE, next, target + 33, bytes, MPI_BYTE, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    REQUIRE(matches({memory + 33, bytes}, bytes, unsigned(rank)));

    std::vector<std::byte> in(bytes);
    MPI_Win_lock_all(0, window);
    MPI_Get(in.data(), bytes, MPI_BYTE, next, target + 33, bytes, MPI_BYTE, window);
    MPI_Win_flush(next, window);
    REQUIRE(in == out);
    accumulate_each_way<long>(window, target + 8, MPI_LONG);
    accumulate_each_way<int>(window, target + 16, MPI_INT);
    const long one = 1;
    for (int i = 0; i < 100; ++i)
        MPI_Accumulate(&one, 1, MPI_LONG, 0, first, 1, MPI_LONG, MPI_SUM, window);
    MPI_Win_unlock_all(window);
    MPI_Barrier(MPI_COMM_WORLD);

    long sum = 0;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Get(&sum, 1, MPI_LONG, 0, first, 1, MPI_LONG, window);
    MPI_Win_unlock(0, window);
    REQUIRE(sum == 100L * size);
    MPI_Barrier(MPI_COMM_WORLD);
}

void windows() {
    constexpr MPI_Aint bytes = 4 << 20;
    MPI_Win window = MPI_WIN_NULL;
    std::vector<std::byte> memory(bytes);
    MPI_Win_create(memory.data(), bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    use_window(window, memory.data(), 0, 0);
    MPI_Win_free(&window);

    std::byte* allocated = nullptr;
    MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &allocated, &window);
    std::fill_n(allocated, bytes, std::byte{});
    use_window(window, allocated, 0, 0);
    MPI_Win_free(&window);
}

void dynamic_window() {
    constexpr MPI_Aint bytes = 4 << 20;
    MPI_Win window = MPI_WIN_NULL;
    std::vector<std::byte> memory(bytes);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_attach(window, memory.data(), bytes);
    std::vector<MPI_Aint> places(static_cast<std::size_t>(size));
    MPI_Get_address(memory.data(), &places[unsigned(rank)]);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_AINT, places.data(), 1, MPI_AINT, MPI_COMM_WORLD);
    use_window(window, memory.data(), places[0], places[unsigned(next)]);
    MPI_Win_detach(window, memory.data());
    MPI_Win_free(&window);
}

void threads() {
    std::array<std::jthread, 4> workers;
    for (int tag = 0; tag < 4; ++tag) {
        workers[unsigned(tag)] = std::jthread([tag] {
            for (std::size_t i = 0; i < 200; ++i)
                shift(MPI_COMM_WORLD, next, previous, tag, ferry::test::mixed_size(i, 400'000));
        });
    }
}

// The parents and their two children make one ring.
void meet(MPI_Comm others, int is_child) {
    MPI_Comm all = MPI_COMM_NULL;
    MPI_Intercomm_merge(others, is_child, &all);
    int place = 0;
    int count = 0;
    MPI_Comm_rank(all, &place);
    MPI_Comm_size(all, &count);
    REQUIRE(is_child != 0 || count == size + 2);
    for (int step = 1; step < count; ++step) {
        for (const std::size_t bytes : {8U, 1'000'000U})
            shift(all, (place + step) % count, (place + count - step) % count, 0, bytes);
    }
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&others);
}

void spawn() {
    MPI_Comm children = MPI_COMM_NULL;
    MPI_Comm_spawn(program, MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children,
                   MPI_ERRCODES_IGNORE);
    meet(children, 0);
}

// Neither rank calls MPI until the bytes have arrived. The receiver tells the sender through a
// file.
void overlap() {
    constexpr int bytes = 32 << 20;
    const std::filesystem::path arrived = std::getenv("ARRIVED");
    const auto out = pattern(bytes, 1);
    std::vector<std::byte> in(bytes);
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 1) MPI_Irecv(in.data(), bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) std::ofstream(arrived.string() + ".ready").flush();
    while (rank == 0 && !exists(std::filesystem::path(arrived.string() + ".ready"))) {
    }
    if (rank == 0) MPI_Isend(out.data(), bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);

    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
    while (rank == 1 ? std::memcmp(in.data(), out.data(), bytes) != 0 : !exists(arrived)) {
        REQUIRE(std::chrono::steady_clock::now() < deadline);
    }
    if (rank == 1) std::ofstream(arrived).flush();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// Rank 0 sends from one address again and again, and rank 1 receives at one. `renew` may put other
// pages there in between.
void send_repeatedly(unsigned times, void* (*renew)(void*, std::size_t)) {
    constexpr int bytes = 256 << 10;
    void* memory = renew(nullptr, bytes);
    for (unsigned i = 0; i < times && rank < 2; ++i) {
        const std::span buffer(static_cast<std::byte*>(memory), bytes);
        if (rank == 0) ferry::test::fill(buffer, i);
        rank == 0 ? MPI_Send(memory, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD)
                  : MPI_Recv(memory, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        REQUIRE(matches(buffer, bytes, i));
        REQUIRE(renew(memory, bytes) == memory);
    }
}

void* map(void* at, std::size_t bytes, int flags = 0) {
    return mmap(at, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

void resend() {
    send_repeatedly(
        200, [](void* at, std::size_t bytes) { return at != nullptr ? at : map(at, bytes); });
}

void remap() {
    send_repeatedly(4, [](void* at, std::size_t bytes) {
        return at != nullptr ? (munmap(at, bytes), map(at, bytes, MAP_FIXED_NOREPLACE))
                             : map(at, bytes);
    });
    send_repeatedly(4, [](void* at, std::size_t bytes) {
        return map(at, bytes, at != nullptr ? MAP_FIXED : 0);
    });
    send_repeatedly(4, [](void* at, std::size_t bytes) {
        return at != nullptr ? (madvise(at, bytes, MADV_DONTNEED), at) : map(at, bytes);
    });
}

void huge() {
    constexpr int count = (1 << 28) + 3;  // Of 8 bytes each.
    std::vector<long> words(count);
    if (rank == 0) {
        std::iota(words.begin(), words.end(), 1);
        MPI_Send(words.data(), count, MPI_LONG, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(words.data(), count, MPI_LONG, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    long expected = 0;
    REQUIRE(std::all_of(words.begin(), words.end(), [&](long word) { return word == ++expected; }));
}

// Checked messages between all ranks, until the file $FERRY_TEST_STOP exists.
void traffic() {
    for (int rounds = 1, stop = 0; stop == 0; ++rounds) {
        for (int step = 1; step < size; ++step) {
            for (const std::size_t bytes : {8U, 60'000U, 2'000'001U})
                shift(MPI_COMM_WORLD, (rank + step) % size, (rank + size - step) % size,
                      rounds % 100, bytes);
        }
        std::printf("rank %d: pid=%d rounds=%d \n", rank, getpid(), rounds);
        std::fflush(stdout);
        usleep(20'000);  // Other tests share the machine.
        stop = access(std::getenv("FERRY_TEST_STOP"), F_OK) == 0 ? 1 : 0;
        MPI_Bcast(&stop, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
}

// The last of three ranks is killed. The others go on, and only their sends to it fail.
void survive() {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    shift(MPI_COMM_WORLD, next, previous, 0, 8);
    if (rank == 2) {
        MPI_Recv(nullptr, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        std::raise(SIGKILL);
    }
    shift(MPI_COMM_WORLD, 1 - rank, 1 - rank, 0, 8);
    for (int failed = 0; failed == 0; usleep(100'000)) {
        if (rank == 0) failed = MPI_Send(nullptr, 0, MPI_BYTE, 2, 1, MPI_COMM_WORLD);
        rank == 0 ? MPI_Send(&failed, 1, MPI_INT, 1, 1, MPI_COMM_WORLD)
                  : MPI_Recv(&failed, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    shift(MPI_COMM_WORLD, 1 - rank, 1 - rank, 0, 1'000'000);
    MPI_Finalize();
    std::printf("rank %d survived\n", rank);
    std::exit(0);
}

// Rank 1 becomes another program. So its links end, and the launcher sees nothing wrong.
void vanish() {
    shift(MPI_COMM_WORLD, next, previous, 0, 8);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) execlp("sleep", "sleep", "100", nullptr);
    // Whatever ferry has not written by the time of the error is lost. MPI's own handler would
    // linger, and its message reaches the launcher by another way than stderr, in either order.
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (MPI_Recv(nullptr, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE) != MPI_SUCCESS)
        std::_Exit(1);
}

}  // namespace

int main(int argc, char** argv) {
    const std::vector<std::string> names(argv + 1, argv + argc);
    const int wanted = std::count(names.begin(), names.end(), "threads") > 0 ? MPI_THREAD_MULTIPLE
                                                                             : MPI_THREAD_SINGLE;
    int provided = 0;
    MPI_Init_thread(&argc, &argv, wanted, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    REQUIRE(provided >= wanted);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    program = argv[0];

    MPI_Comm parents = MPI_COMM_NULL;
    MPI_Comm_get_parent(&parents);
    if (parents != MPI_COMM_NULL) meet(parents, 1);
    const std::map<std::string, void (*)()> checks{{"ring", ring},
                                                   {"datatypes", datatypes},
                                                   {"windows", windows},
                                                   {"dynamic", dynamic_window},
                                                   {"threads", threads},
                                                   {"spawn", spawn},
                                                   {"overlap", overlap},
                                                   {"huge", huge},
                                                   {"vanish", vanish},
                                                   {"traffic", traffic},
                                                   {"survive", survive},
                                                   {"wildcards", wildcards},
                                                   {"collectives", collectives},
                                                   {"resend", resend},
                                                   {"remap", remap}};
    if (names.empty() && parents == MPI_COMM_NULL) shift(MPI_COMM_WORLD, next, previous, 0, 8);
    for (const std::string& name : names) {
        checks.at(name)();
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) std::printf("ok %s\n", name.c_str());
    }
    return MPI_Finalize();
}
