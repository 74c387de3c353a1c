// How long a cache line takes to go from one rank's core to the other's. In a virtual machine that
// can treble at any moment, when the host moves a core, and every figure goes with it.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <memory>

#include "../../bench/bench.hpp"

namespace ferry::bench {

class Crossing {
public:
    /// Both ranks name the same file.
    Crossing(Bench& bench, const char* path) : bench_(bench) {
        const int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        const bool has_room = ftruncate(file, sizeof(long)) == 0;
        void* line = mmap(nullptr, sizeof(long), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        close(file);
        Bench::require(has_room && line != MAP_FAILED, "file for the crossing");
        line_.reset(static_cast<long*>(line));
        if (bench.is_first()) *line_ = 0;
    }

    /// Both ranks call.
    double nanoseconds() {
        constexpr long trips = 200;
        const std::atomic_ref count(*line_);  // It orders nothing.
        const auto trip = [&] {
            const long mine = 2 * trips_made_++ + (bench_.is_first() ? 0 : 1);
            while (count.load(std::memory_order_relaxed) != mine) {
            }
            count.store(mine + 1, std::memory_order_relaxed);
        };
        return Bench::median([&] { return bench_.timed(trip, trips); }) / trips / 2 * 1e9;
    }

private:
    struct Unmap {
        void operator()(long* line) const noexcept { munmap(line, sizeof *line); }
    };

    Bench& bench_;
    std::unique_ptr<long, Unmap> line_;
    long trips_made_ = 0;
};

}  // namespace ferry::bench
