// What the MPI programs of this folder share. Ranks signal each other outside MPI by files in their
// working directory.
#pragma once

#include <mpi.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <string>

#include "tests/support/pattern.hpp"

#define REQUIRE(holds) ferry::test::require(holds, __LINE__)

namespace ferry::test {

inline void require(bool holds, int line) {
    if (holds) return;
    std::printf("line %d failed\n", line);
    std::fflush(stdout);
    std::_Exit(3);
}

inline void print_line(const std::string& line) {
    std::puts(line.c_str());
    std::fflush(stdout);
}

inline int rank_in(MPI_Comm comm = MPI_COMM_WORLD) {
    int rank = 0;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

inline int class_of(int error) {
    MPI_Error_class(error, &error);
    return error;
}

inline void announce(const std::string& event) {
    std::ofstream(event).flush();
}

inline bool has_happened(const std::string& event) {
    return access(event.c_str(), F_OK) == 0;
}

/// Makes no MPI call.
inline void await(const std::string& event) {
    while (!has_happened(event)) usleep(1000);
}

inline void make_progress() {
    int found = 0;
    for (int i = 0; i < 100; ++i) MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
}

/// Sends a pattern of this size to one rank, and checks the one from another.
inline void exchange(MPI_Comm comm, int to, int from, std::size_t bytes, int tag = 0) {
    const auto out = pattern(bytes, bytes);
    std::vector<std::byte> in(bytes);
    REQUIRE(MPI_Sendrecv(out.data(), int(bytes), MPI_BYTE, to, tag, in.data(), int(bytes), MPI_BYTE,
                         from, tag, comm, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    REQUIRE(in == out);
}

/// The process becomes another program, for as long as its survivor lives. So its links end, and
/// the launcher sees nothing wrong.
inline void vanish(pid_t survivor = getppid()) {
    execlp("tail", "tail", "-s0.05", "-f", "--pid", std::to_string(survivor).c_str(), "/dev/null",
           nullptr);
}

/// Ends a job in which some process cannot finalize. An abort can overtake what has been printed,
/// so the result goes to a file.
inline void end_job(const std::string& verdict) {
    std::ofstream("verdict") << verdict;
    MPI_Abort(MPI_COMM_WORLD, 9);
}

/// Runs the check that the first argument names.
inline void run_check(char** argv, const std::map<std::string, void (*)()>& checks) {
    checks.at(argv[1])();
}

}  // namespace ferry::test
