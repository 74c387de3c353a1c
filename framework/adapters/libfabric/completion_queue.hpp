// A completion queue. It grows as needed, and keeps errors in order with the other entries.
#pragma once

#include "domain.hpp"
#include "wait_object.hpp"

namespace ferry::libfabric {

struct Completion {
    fi_cq_tagged_entry entry;  ///< Every other format is a prefix of this one.
    int error = 0;
    Status status = FERRY_DONE;  ///< The provider's own error number.
    std::size_t overflow = 0;    ///< The bytes that truncation has dropped.
    fi_addr_t source = FI_ADDR_NOTAVAIL;
};

class CompletionQueue final : public Object<CompletionQueue, fid_cq, FI_CLASS_CQ> {
public:
    CompletionQueue(Domain& parent, const fi_cq_attr& attributes);

    /// Needs the domain's lock. The other methods take it.
    void push(const Completion& completion) noexcept try {
        completions_.push_back(completion);
        wait.notify();
    } catch (const std::bad_alloc&) {
        has_overrun_ = true;
    }

    ssize_t read(void* into, std::size_t count, fi_addr_t* sources) noexcept;
    ssize_t read_blocking(void* into, std::size_t count, fi_addr_t* sources,
                          int timeout_ms) noexcept;
    ssize_t read_error(fi_cq_err_entry& into) noexcept;
    void signal() noexcept;
    int try_wait() noexcept { return wait.arm() && is_empty() ? 0 : -FI_EAGAIN; }
    int control(int command, void* argument) const noexcept {
        return wait.control(command, argument);
    }

    const Reference<Domain> domain;
    WaitObject wait;

private:
    bool is_empty() noexcept {
        const std::unique_lock lock = domain->lock();
        return next_ == completions_.size() && !has_overrun_;
    }
    bool is_progress_due() noexcept;
    void discard_read() noexcept;

    const std::size_t entry_size_;
    std::vector<Completion> completions_;
    std::size_t next_ = 0;  // Those before it have been read.
    bool has_overrun_ = false;
    unsigned reads_ = 0;
    // A signal ends every wait that is under way, or else the next one. The wake-up orders these.
    std::atomic<unsigned> signals_{0};
    std::atomic<unsigned> signals_seen_{0};
};

/// The text of a Completion's status, as fi_cq_strerror and fi_eq_strerror give it.
const char* describe_error(int status, char* text, std::size_t size) noexcept;

}  // namespace ferry::libfabric
