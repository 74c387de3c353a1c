// An endpoint's sends, with tags and without. Needs the domain's lock.
#pragma once

#include "../pool.hpp"
#include "operation.hpp"

namespace ferry::libfabric {

class SendQueue {
public:
    explicit SendQueue(Endpoint& endpoint) noexcept : endpoint_(endpoint) {}

    ssize_t post(const Message& message, std::uint64_t flags) noexcept;
    /// Whether any send that its caller takes to be over is still under way.
    [[nodiscard]] bool has_injects() const noexcept { return injects_ > 0; }

private:
    struct Send : Operation {
        ferry_endpoint* peer;
        Send* next_free;
    };

    bool should_copy(ferry_endpoint* peer, Status refusal) const noexcept;
    [[gnu::noinline]] ssize_t post_with_request(const Message& message, std::uint64_t flags,
                                                ferry_endpoint* peer,
                                                TaggedMessage& tagged) noexcept;
    static void on_sent(Send& send, Status status) noexcept;
    static void on_arrival(Send& send, Status status) noexcept;
    static void finish(Send& send, Status status) noexcept;

    Endpoint& endpoint_;
    adapters::Pool<Send> pool_{false};
    std::size_t injects_ = 0;
};

}  // namespace ferry::libfabric
