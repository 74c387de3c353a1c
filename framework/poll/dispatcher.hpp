// Runs the user's message handlers, completions and end handlers. It queues the last two while
// callbacks are not allowed. Needs the worker's lock.
#pragma once

#include <bitset>
#include <deque>

#include "framework/base/log.hpp"
#include "framework/poll/biased_lock.hpp"
#include "framework/poll/operation.hpp"

namespace ferry::poll {

class Dispatcher {
public:
    Dispatcher(BiasedLock& lock, Log& log) : lock_(lock), log_(log) {}

    void set_handler(Tag tag, ferry_handler* handler, void* user) noexcept {
        handlers_[tag] = {handler, user};
    }
    /// For a handler of the library's own, which runs under the worker's lock.
    void set_internal_handler(Tag tag, ferry_handler* handler, void* user) noexcept {
        handlers_[tag] = {handler, user, true};
    }
    void set_end_handler(ferry_end_handler* handler, void* user) noexcept {
        end_handler_ = {handler, user};
    }
    /// From now on messages are dropped and end handlers do not run. Completions still do.
    void close() noexcept { closed_ = true; }

    /// Sets whether the thread that holds the worker's lock may run the user's code.
    void allow(bool allowed) noexcept { allowed_ = allowed; }
    [[nodiscard]] const bool& allowed() const noexcept { return allowed_; }

    void deliver(const ferry_message& message) noexcept {
        ++events_;
        const auto handler = handlers_[message.tag];
        if (handler.function == nullptr || closed_) [[unlikely]]
            return drop(message);
        if (handler.is_internal) return handler.function(handler.user, &message);
        lock_.run_callback([handler, &message] { handler.function(handler.user, &message); });
    }
    /// Constructs an operation of type `Kind` inside the request. It is pending until complete().
    template <typename Kind, typename... Members>
    Kind& begin(ferry_request& request, const Members&... members) noexcept {
        static_assert(sizeof(Kind) <= sizeof request.internal);
        ++pending_;
        return *new (static_cast<void*>(request.internal)) Kind{Operation{&request}, members...};
    }
    [[nodiscard]] bool has_pending() const noexcept { return pending_ > 0; }
    void complete(Operation& operation, Status status) noexcept {
        --pending_;
        operation.status = status;
        (InternalRequest::is_one(*operation.handle) ? internal_ : completed_).push(operation);
    }
    /// For a user's operation that begin() has not counted.
    void queue_completion(Operation& operation, Status status) noexcept {
        operation.status = status;
        completed_.push(operation);
    }
    /// Runs the completion of such an operation, which has succeeded, as a handler would be run. It
    /// is queued if it would overtake another.
    void run_completion(Operation& operation) noexcept {
        if (holds_requests()) [[unlikely]]
            return queue_completion(operation, FERRY_DONE);
        ferry_request* request = operation.handle;
        if (request->completion != nullptr)
            lock_.run_callback([request] { request->completion(request, FERRY_DONE); });
    }
    void queue_end_handler(ferry_endpoint* peer, Status status, const char* why) {
        ends_.push_back({peer, status, why});
    }
    /// Counts something that should wake a waiting caller, though it has no callback.
    void count_event() noexcept { ++events_; }

    /// Whether a request has completed whose callback may not have run yet.
    [[nodiscard]] bool holds_requests() const noexcept {
        return completing_ || !completed_.empty();
    }
    [[nodiscard]] bool has_work() const noexcept {
        return events_ > 0 || !completed_.empty() || !ends_.empty() || has_internal_work();
    }
    [[nodiscard]] bool has_internal_work() const noexcept { return !internal_.empty(); }
    [[gnu::noinline]] void run_internal() noexcept;
    /// Runs the queued callbacks. Returns the number of events since the last call.
    unsigned run() noexcept {
        if (!completed_.empty()) run_completions();
        if (!ends_.empty()) run_end_handlers();
        return std::exchange(events_, 0);
    }

private:
    template <typename Function>
    struct Callback {
        Function* function = nullptr;
        void* user = nullptr;
        bool is_internal = false;
    };
    struct End {
        ferry_endpoint* peer;
        Status status;
        const char* why;
    };

    [[gnu::noinline]] void run_completions() noexcept;
    [[gnu::noinline]] void run_end_handlers() noexcept;
    [[gnu::cold, gnu::noinline]] void drop(const ferry_message& message) noexcept;

    BiasedLock& lock_;
    Log& log_;
    bool allowed_ = false;
    bool closed_ = false;
    bool completing_ = false;
    unsigned events_ = 0;
    std::size_t pending_ = 0;
    OperationQueue<Operation> completed_;
    OperationQueue<Operation> internal_;  // Those of InternalRequests that have completed.
    std::deque<End> ends_;
    Callback<ferry_end_handler> end_handler_;
    std::bitset<256> reported_tags_;
    std::array<Callback<ferry_handler>, 256> handlers_{};
};

}  // namespace ferry::poll
