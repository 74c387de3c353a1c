// An endpoint's receives, with tags and without, and its peeks. Needs the domain's lock.
#pragma once

#include <deque>
#include <list>

#include "completion_queue.hpp"
#include "operation.hpp"

namespace ferry::libfabric {

class ReceiveQueue {
public:
    explicit ReceiveQueue(Endpoint& endpoint) noexcept : endpoint_(endpoint) {}

    /// Throws std::bad_alloc.
    ssize_t post(const Message& message, std::uint64_t flags);
    void cancel(void* context) noexcept;
    /// Ends every receive that is unmatched, and all later ones, with this error.
    void fail_all(Status status) noexcept;

    /// A multi-receive buffer is released once it has fewer bytes left.
    std::size_t min_multi_receive = 64;

private:
    struct Receive : Operation {
        enum class State {
            deferred,  ///< It waits behind a multi-receive buffer, and ferry does not have it yet.
            posted,
            source_closed,  ///< Its one source has closed. The caller may still cancel it.
        };

        State state;
        bool is_canceled;
        Selector selector;
        Envelope envelope;
        std::byte* next_byte;  ///< Of a contiguous buffer, where the next message goes.
        std::size_t room;
        std::list<Receive>::iterator place;
    };

    std::optional<Selector> selector_for(const Message& message) noexcept;
    [[gnu::noinline]] ssize_t peek(const Message& message, const Selector& selector,
                                   std::uint64_t flags) noexcept;
    [[gnu::noinline]] ssize_t receive_claimed(const Message& message, std::uint64_t flags);
    Receive& allocate(const Message& message, std::uint64_t flags);
    Status start(Receive& receive) noexcept;
    static ReceiveBuffer buffer_of(Receive& receive) noexcept;
    static void on_complete(Receive& receive, Status status) noexcept;
    bool report(Receive& receive, Status status) noexcept;
    Completion describe(void* context, std::uint64_t flags, const Envelope& envelope) noexcept;
    [[gnu::noinline]] void start_deferred() noexcept;
    void cancel(Receive& receive) noexcept;

    Endpoint& endpoint_;
    std::list<Receive> active_;
    std::list<Receive> free_;
    // A multi-receive buffer is posted to ferry again after each message. To keep its place, the
    // later receives without tags are deferred until it is released.
    Receive* multi_receive_ = nullptr;
    std::deque<Receive*> deferred_;
    Status failure_ = FERRY_DONE;
};

}  // namespace ferry::libfabric
