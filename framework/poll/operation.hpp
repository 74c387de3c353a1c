// What ferry keeps inside a caller's request while its operation is pending, so that nothing is
// allocated. Each kind of operation derives from this. On the data path.
#pragma once

#include <ferry/ferry.hpp>

#include <new>

namespace ferry::poll {

struct Operation {
    ferry_request* handle;
    Operation* next = nullptr;
    Status status = FERRY_POSTED;
};

/// An intrusive FIFO queue. An operation is on at most one queue.
template <typename Kind>
class OperationQueue {
public:
    [[nodiscard]] bool empty() const noexcept { return first_ == nullptr; }
    [[nodiscard]] Kind& front() const noexcept { return static_cast<Kind&>(*first_); }

    void push(Kind& operation) noexcept {
        operation.next = nullptr;
        (empty() ? first_ : last_->next) = &operation;
        last_ = &operation;
    }
    void push_front(Kind& operation) noexcept {
        if (empty()) last_ = &operation;
        operation.next = std::exchange(first_, &operation);
    }
    Kind& pop() noexcept { return static_cast<Kind&>(*std::exchange(first_, first_->next)); }

private:
    Operation* first_ = nullptr;
    Operation* last_ = nullptr;
};

}  // namespace ferry::poll
