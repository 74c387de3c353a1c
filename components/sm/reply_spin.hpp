// Waiting on the spot for the answer to a send. On the data path.
//
// A poll sees an answer late, by part of the host's own loop. A vigil sees it at once, but holds
// the caller up if none comes. So each vigil in vain doubles the number that are left out.
#pragma once

#include <algorithm>

namespace ferry::sm {

class ReplySpin {
public:
    /// True if `has_come()` was false at first, and has become true.
    template <typename Look>
    bool spin(Look has_come) noexcept {
        if (has_come()) return false;
        if (left_out_ < rest_) {
            ++left_out_;
            return false;
        }
        for (unsigned looks = 0; looks < most_looks; ++looks) {
            keep_pace();
            if (!has_come()) [[likely]]
                continue;
            left_out_ = rest_ /= 2;
            return true;
        }
        rest_ = std::min(2 * rest_ + 1, longest_rest);
        left_out_ = 0;
        return false;
    }

private:
    // About a microsecond. Fewer would miss the answers of a peer on a distant core.
    static constexpr unsigned most_looks = 64;
    // Longer would waste less on a peer that never answers, and notice later when it begins to.
    static constexpr unsigned longest_rest = 255;

    // Some 20 ns, in which no load is started. Quicker looks would fight the sender for its line.
    static void keep_pace() noexcept {
#if defined(__x86_64__)
        asm volatile("rdtsc; lfence" ::: "rax", "rdx");
#elif defined(__aarch64__)
        asm volatile("isb");
#endif
    }

    unsigned rest_ = 0;
    unsigned left_out_ = 0;
};

}  // namespace ferry::sm
