// What the senders and receivers of one matcher share. Needs the worker's lock.
#pragma once

#include "framework/tagged/posted_queue.hpp"
#include "framework/tagged/unexpected_queue.hpp"
#include "framework/worker/worker.hpp"

namespace ferry::tagged {

struct MatcherSettings {
    Tag headerless_tag;  ///< The handler tag of messages that have no Header.
    std::size_t eager_limit;
    std::uint64_t credit;  ///< For each peer.
};

struct MatcherState : MatcherSettings {
    using Bounce = std::array<std::byte, max_message>;

    [[nodiscard]] Tag header_tag() const noexcept { return Tag(headerless_tag + 1); }
    /// The operation's completion runs in the present pass, or else in the next.
    void complete(Operation& operation, Status status) noexcept {
        worker.dispatcher().queue_completion(operation, status);
        worker.poller().on_new_work();
    }
    void fail_all(PostedQueue& posted, Status status) noexcept {
        posted.for_each([&](Receive& receive) {
            posted.remove(receive);
            complete(receive, status);
        });
    }

    worker::Worker& worker;
    bool is_closed = false;
    std::uint64_t receives_posted = 0;
    PostedQueue posted_for_any{};  ///< Each Receiver has those that name its peer.
    UnexpectedQueue unexpected{};
    /// For packing. It is not zeroed, so that it costs no memory until it is used.
    std::unique_ptr<Bounce> bounce_buffer = std::make_unique_for_overwrite<Bounce>();
};

}  // namespace ferry::tagged
