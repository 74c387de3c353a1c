// An endpoint's reads, writes and atomics. Needs the domain's lock.
#pragma once

#include "../pool.hpp"
#include "operation.hpp"

namespace ferry::libfabric {

/// Commit completion is for persistent memory. Every other level is met by ferry's own.
inline constexpr std::uint64_t one_sided_flags = default_tx_flags | FI_MORE;

class RmaQueue {
public:
    explicit RmaQueue(Endpoint& endpoint) noexcept : endpoint_(endpoint) {}

    ssize_t post(const fi_msg_rma& message, std::uint64_t flags) noexcept;
    ssize_t post_atomic(const fi_msg_atomic& message, const Update& update, void* result,
                        std::uint64_t flags) noexcept;
    /// A peer's write with remote completion data has landed.
    void on_remote_write(ferry_endpoint* source, Bytes notice) noexcept;

private:
    struct RemoteWrite {
        std::uint64_t data;
        std::uint64_t size;
    };
    /// Its pieces move one after another, and a RemoteWrite may follow them.
    struct Transfer : Operation {
        ferry_endpoint* peer;
        Key key;
        std::uint64_t offset;
        RemoteWrite notice;
        Transfer* next_free;
    };

    template <typename Start>
    ssize_t with_transfer(fi_addr_t target, std::uint64_t key, Start start) noexcept;
    static Status move_next_piece(Transfer& transfer) noexcept;
    static void advance(Transfer& transfer, Status status) noexcept;

    Endpoint& endpoint_;
    adapters::Pool<Transfer> pool_{false};
    std::size_t under_way_ = 0;
};

}  // namespace ferry::libfabric
