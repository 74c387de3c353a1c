// What ferry keeps inside a caller's request while its operation is pending, so that nothing is
// allocated. Each kind of operation derives from this. Needs the worker's lock.
#pragma once

#include <ferry/component.hpp>

#include <new>

namespace ferry::poll {

struct Operation {
    ferry_request* handle;
    Operation* next = nullptr;
    Status status = FERRY_POSTED;
};

/// A request that the library makes for itself. It completes under the worker's lock, at the end
/// of any pass, even one in which the user's callbacks may not run.
class InternalRequest : public ferry_request, public Interface {
public:
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): the operation fills the rest.
    InternalRequest() noexcept { completion = dispatch; }

    static bool is_one(const ferry_request& request) noexcept {
        return request.completion == dispatch;
    }

private:
    virtual void on_complete(Status status) noexcept = 0;

    static void dispatch(ferry_request* request, Status status) noexcept {
        static_cast<InternalRequest*>(request)->on_complete(status);
    }
};

/// An intrusive FIFO queue. An operation is on at most one queue.
template <typename Kind>
class OperationQueue {
public:
    [[nodiscard]] bool empty() const noexcept { return first_ == nullptr; }
    [[nodiscard]] Kind& front() const noexcept { return static_cast<Kind&>(*first_); }

    void push(Kind& operation) noexcept {
        operation.Operation::next = nullptr;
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
