// Spins briefly for the reply to a send. Runs under the worker's lock.
//
// A poll sees a reply late, by part of the caller's progress loop. A spin sees it at once, but
// delays the caller if none comes. So each spin that fails doubles the number that are skipped.
#pragma once

#include <algorithm>

namespace ferry::sm {

class ReplySpin {
public:
    /// True if `has_arrived()` was false at first, and has become true.
    template <typename Condition>
    bool spin(Condition has_arrived) noexcept {
        if (has_arrived()) return false;
        if (skipped_ < backoff_) {
            ++skipped_;
            return false;
        }
        for (unsigned polls = 0; polls < max_polls; ++polls) {
            cpu_relax();
            if (!has_arrived()) [[likely]]
                continue;
            skipped_ = backoff_ /= 2;
            return true;
        }
        backoff_ = std::min(2 * backoff_ + 1, longest_backoff);
        skipped_ = 0;
        return false;
    }

private:
    // About a microsecond. Fewer would miss the replies of a peer on a distant core.
    static constexpr unsigned max_polls = 64;
    // More would waste less on a peer that never replies, and notice later when it begins to.
    static constexpr unsigned longest_backoff = 255;

    // Waits about 20 ns with no speculative load. Faster polls would steal the sender's cache line.
    static void cpu_relax() noexcept {
#if defined(__x86_64__)
        asm volatile("rdtsc; lfence" ::: "rax", "rdx");
#elif defined(__aarch64__)
        asm volatile("isb");
#endif
    }

    unsigned backoff_ = 0;
    unsigned skipped_ = 0;
};

}  // namespace ferry::sm
