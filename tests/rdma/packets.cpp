// An MPI program for two ranks on rxe0. Prints the time and the device's packets for each message.
#include <mpi.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <vector>

namespace {

constexpr int window = 16;

double packets() {
    usleep(20'000);  // The kernel keeps a counter's value for 10 ms.
    double count = 0;
    std::ifstream("/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts") >> count;
    return count;
}

void ping_pong(int rank, std::vector<char>& bytes) {
    for (int turn = 0; turn < window; ++turn) {
        rank == turn % 2
            ? MPI_Send(bytes.data(), int(bytes.size()), MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD)
            : MPI_Recv(bytes.data(), int(bytes.size()), MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD,
                       MPI_STATUS_IGNORE);
    }
}

void stream(int rank, std::vector<char>& bytes) {
    std::vector<MPI_Request> requests(window);
    for (MPI_Request& request : requests) {
        rank == 0
            ? MPI_Isend(bytes.data(), int(bytes.size()), MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request)
            : MPI_Irecv(bytes.data(), int(bytes.size()), MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
    }
    MPI_Waitall(window, requests.data(), MPI_STATUSES_IGNORE);
    rank == 0 ? MPI_Recv(nullptr, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
              : MPI_Send(nullptr, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
}

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (const auto step : {ping_pong, stream}) {
        for (const std::size_t size : {8U, 1024U, 16'384U, 65'536U, 262'144U, 1'048'576U}) {
            std::vector<char> bytes(size);
            const int steps = size <= 65'536 ? 16 : 2;
            step(rank, bytes);
            const double first = packets();
            const double start = MPI_Wtime();
            for (int done = 0; done < steps; ++done) step(rank, bytes);
            const double messages = steps * window;
            const double micros = (MPI_Wtime() - start) * 1e6 / messages;
            if (rank == 0) {
                std::printf("%s_%zu %.0f %.2f\n", step == stream ? "stream" : "ping_pong", size,
                            micros, (packets() - first) / messages);
            }
        }
    }
    return MPI_Finalize();
}
