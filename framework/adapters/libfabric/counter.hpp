// A counter of completed operations, and of failed ones.
#pragma once

#include "domain.hpp"
#include "wait_object.hpp"

namespace ferry::libfabric {

class Counter final : public Object<Counter, fid_cntr, FI_CLASS_CNTR> {
public:
    struct Counts {
        bool operator==(const Counts&) const = default;

        std::uint64_t succeeded = 0;
        std::uint64_t failed = 0;
    };

    Counter(Domain& parent, const fi_cntr_attr& attributes);

    /// Needs the domain's lock. The other methods take it.
    void count(bool has_succeeded) noexcept {
        ++(has_succeeded ? counts_.succeeded : counts_.failed);
        wait.notify();
    }

    /// Makes progress first.
    Counts read() noexcept;
    template <typename Change>
    int modify(Change change) noexcept {
        const std::unique_lock lock = domain->lock();
        change(counts_);
        wait.notify();
        return 0;
    }
    int wait_for(std::uint64_t threshold, int timeout_ms) noexcept;
    int try_wait() noexcept;
    int control(int command, void* argument) const noexcept {
        return wait.control(command, argument);
    }

    const Reference<Domain> domain;
    WaitObject wait;

private:
    Counts counts() noexcept {
        const std::unique_lock lock = domain->lock();
        return counts_;
    }

    Counts counts_;
    Counts last_read_;
};

}  // namespace ferry::libfabric
