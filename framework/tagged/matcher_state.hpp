// What the senders and receivers of one matcher share. On the data path.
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
    /// Ends the posted receives from that one source, or all if it is null.
    void fail_posted(const ferry_endpoint* source, Status status) noexcept {
        posted.for_each([&](Receive& receive) {
            if (source != nullptr && receive.selector.source != source) return;
            posted.remove(receive);
            complete(receive, status);
        });
    }

    worker::Worker& worker;
    bool is_closed = false;
    PostedQueue posted{};
    UnexpectedQueue unexpected{};
    /// For packing. It is not zeroed, so that it costs no memory until it is used.
    std::unique_ptr<Bounce> bounce_buffer = std::make_unique_for_overwrite<Bounce>();
};

}  // namespace ferry::tagged
