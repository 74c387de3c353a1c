// ferry-bench's patterns over any MPI library. The arguments name the parts, and with none it only
// starts and ends. If $TURNS names a socket, it takes turns with other jobs.
#include <mpi.h>

#include <map>
#include <optional>
#include <span>

#include "../../bench/patterns.hpp"
#include "turns.hpp"

namespace ferry::bench {
namespace {

int from_world(int (*ask)(MPI_Comm, int*)) {
    int answer = 0;
    ask(MPI_COMM_WORLD, &answer);
    return answer;
}

class World final : public Bench {
public:
    [[nodiscard]] bool is_first() const noexcept override { return rank_ == 0; }
    // Among more than two, each of the others gets the first's.
    double trade(double value) override {
        std::vector<double> values(std::size_t(from_world(MPI_Comm_size)));
        MPI_Allgather(&value, 1, MPI_DOUBLE, values.data(), 1, MPI_DOUBLE, MPI_COMM_WORLD);
        return values.at(is_first() ? 1 : 0);
    }

    void take_turns(const char* path) { turns_.emplace(path, from_world(MPI_Comm_size)).wait(); }
    // Neither rank may sleep while the other still waits for it.
    void before_batch() override {
        barrier();
        if (turns_) turns_->wait();
    }
    void after_batch(double time) override { tell("time", time); }
    void report(const std::string& name, std::size_t size, double value,
                const char* unit) override {
        Bench::report(name, size, value, unit);
        tell(name + "_" + std::to_string(size), value);
    }

    void send(std::size_t size, std::size_t count) {
        if (count > 1) return start_sends(size, count), wait();
        MPI_Send(out.data(), int(size), MPI_BYTE, 1 - rank_, 0, MPI_COMM_WORLD);
    }
    void receive(std::size_t size, std::size_t count) {
        if (count > 1) return start_receives(size, count), wait();
        MPI_Recv(in.data(), int(size), MPI_BYTE, 1 - rank_, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    void send_and_receive(std::size_t size, std::size_t count) {
        start_receives(size, count);
        start_sends(size, count);
        wait();
    }

    void start_sends(std::size_t size, std::size_t count) {
        for (std::size_t i = 0; i < count; ++i)
            MPI_Isend(out.data(), int(size), MPI_BYTE, 1 - rank_, 0, MPI_COMM_WORLD, next());
    }
    void start_receives(std::size_t size, std::size_t count) {
        for (std::size_t i = 0; i < count; ++i)
            MPI_Irecv(in.data(), int(size), MPI_BYTE, 1 - rank_, 0, MPI_COMM_WORLD, next());
    }
    void wait() {
        MPI_Waitall(int(std::exchange(started_, 0)), requests_.data(), MPI_STATUSES_IGNORE);
    }

private:
    void tell(const std::string& name, double value) const {
        if (turns_ && is_first()) turns_->tell(name, value);
    }
    MPI_Request* next() { return &requests_[started_++]; }

    int rank_ = from_world(MPI_Comm_rank);
    std::array<MPI_Request, 2 * window> requests_{};
    std::size_t started_ = 0;
    std::optional<Turns> turns_;
};

void one_sided(World& world) {
    std::copy_n(world.out.begin(), 8, world.in.begin() + 8);
    std::fill_n(world.in.begin(), 8, std::byte{});
    MPI_Win window{};
    MPI_Win_create(world.in.data(), Bench::largest, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_lock_all(0, window);
    const auto get = [&](std::span<std::byte> into) {
        MPI_Get(into.data(), 8, MPI_BYTE, 1, 8, 8, MPI_BYTE, window);
        MPI_Win_flush(1, window);
    };
    report_one_sided(world, "", get, [&] {
        const std::uint64_t one = 1;
        std::uint64_t before = 0;
        MPI_Fetch_and_op(&one, &before, MPI_UINT64_T, 1, 0, MPI_SUM, window);
        MPI_Win_flush(1, window);
        return before;
    });
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

void overlap(World& world) {
    ping_pong(world, Bench::largest);
    const auto start = [&] {
        world.is_first() ? world.start_sends(Bench::largest, 1)
                         : world.start_receives(Bench::largest, 1);
    };
    report_overlap(world, start, [&] { world.wait(); });
}

void allreduce(World& world) {
    const int ranks = from_world(MPI_Comm_size);
    const double seconds = world.seconds_per_step([&] {
        std::int64_t sum = 1;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
        Bench::require(sum == ranks, "sum");
    });
    world.report("allreduce", 8, seconds * 1e6, "us");
}

}  // namespace
}  // namespace ferry::bench

int main(int argc, char** argv) try {
    using namespace ferry::bench;
    const std::map<std::string, void (*)(World&)> known{{"p2p", point_to_point<World>},
                                                        {"both", both_ways<World>},
                                                        {"exchange", exchanges<World>},
                                                        {"fresh", fresh<World>},
                                                        {"tail", tail<World>},
                                                        {"sweep", sweep<World>},
                                                        {"rma", one_sided},
                                                        {"overlap", overlap},
                                                        {"allreduce", allreduce},
                                                        {"compute", after_computing<World>}};
    MPI_Init(&argc, &argv);
    if (argc > 1) {
        World world;
        if (const char* path = std::getenv("TURNS")) world.take_turns(path);
        for (const char* part : std::span(argv + 1, argv + argc)) known.at(part)(world);
    }
    return MPI_Finalize();
} catch (const std::exception& error) {
    std::fprintf(stderr, "mpi_bench: %s\n", error.what());
    return MPI_Abort(MPI_COMM_WORLD, 1);
}
