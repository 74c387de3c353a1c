// What ferry keeps inside a caller's request while its operation is pending. Nothing is allocated.
#pragma once

#include <ferry/ferry.hpp>

#include <new>

#include "framework/session/contest.hpp"
#include "framework/session/key.hpp"

namespace ferry::core {

struct Operation {
    static Operation& begin(ferry_request& request) noexcept {
        static_assert(sizeof(Operation) <= sizeof request.internal);
        return *new (static_cast<void*>(request.internal)) Operation{&request};
    }

    ferry_request* request;
    Operation* next = nullptr;
    Status status = FERRY_POSTED;

    // A send.
    Tag tag = 0;
    Bytes header{};
    Bytes payload{};

    // A one-sided operation.
    session::Order order{};
    std::optional<session::RemoteAddress> remote{};
    std::byte* local = nullptr;  ///< The source of a put; where a get or an atomic's result goes.
    std::uint64_t issued = 0;    ///< How many bytes have been ordered.
    std::uint32_t unanswered = 0;
    bool repeat = false;  ///< A payload was spoilt on the way, so it starts again.
    bool is_in_contest = false;
    session::Contest::Entry entry{};
};

/// First in, first out. An operation is on at most one queue.
class OperationQueue {
public:
    [[nodiscard]] bool empty() const noexcept { return first_ == nullptr; }
    [[nodiscard]] Operation& front() const noexcept { return *first_; }

    void push(Operation& operation) noexcept {
        operation.next = nullptr;
        (empty() ? first_ : last_->next) = &operation;
        last_ = &operation;
    }
    void push_front(Operation& operation) noexcept {
        if (empty()) last_ = &operation;
        operation.next = std::exchange(first_, &operation);
    }
    Operation& pop() noexcept { return *std::exchange(first_, first_->next); }

private:
    Operation* first_ = nullptr;
    Operation* last_ = nullptr;
};

}  // namespace ferry::core
