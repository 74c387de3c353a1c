// The steps of the check, which every rank takes together. One thread runs them, while another
// watches the clock and may report on what there is so far.
#pragma once

#include <condition_variable>

#include "trial.hpp"

namespace ferry::checkup {

class Examination {
public:
    /// Each host holds the results for every pair, so they grow with the square of these.
    static constexpr std::size_t max_hosts = 256;
    static constexpr std::uint32_t max_ranks = 4096;

    struct Progress {
        Clock::time_point deadline;
        std::string step = "joining the job";
        double share = 0;  ///< Of the work, that is done.
        std::optional<std::uint32_t> rank{};
        bool is_over = false;
    };

    Examination(Options options, Clock::time_point deadline)
        : options_(std::move(options)), progress_{deadline} {}

    /// It is over before this returns, since leaving the job may have to wait for the launcher.
    void run() noexcept;

    // For the watching thread.
    /// Returns early if the examination is over.
    Progress wait_until(Clock::time_point time);
    Facts facts();

private:
    void take_steps(Team& team);
    void meet_hosts(Team& team);
    void survey(Team& team);
    [[nodiscard]] Clock::duration time_for_survey() const;
    /// Only the running thread changes anything, so it may read without the lock.
    template <typename Change>
    void update(Change change) {
        const std::lock_guard lock(mutex_);
        change();
    }

    const Options options_;
    Clock::duration time_{};  // What was left once all ranks had started; the same on each.
    std::mutex mutex_;
    std::condition_variable ended_;
    Progress progress_;
    Facts facts_;
};

}  // namespace ferry::checkup
