#include "cma_queue.hpp"

#include <algorithm>

namespace ferry::sm {
namespace {

// A system call costs about 0.5 us besides its bytes. Shorter ones balance the two ranks better.
constexpr std::size_t longest_call = std::size_t{512} * 1024;
constexpr std::size_t page = 4096;

enum class Share { own_half, any };

// Returns the piece's offset in the payload.
std::optional<std::size_t> claim_piece(CmaTransfer& transfer, CmaQueue::Role role,
                                       Share share) noexcept {
    const bool from_front = role == CmaQueue::Role::receiver;
    CmaTransfer::Unclaimed before = transfer.unclaimed.load(std::memory_order_relaxed);
    while (before.front < before.back) {
        CmaTransfer::Unclaimed after = before;
        const std::size_t at =
            std::size_t{from_front ? after.front++ : --after.back} * transfer.piece;
        if (share == Share::own_half && (2 * at < transfer.size) != from_front) break;
        if (transfer.unclaimed.compare_exchange_weak(before, after, std::memory_order_relaxed))
            return at;
    }
    return std::nullopt;
}

void finish_piece(CmaTransfer& transfer, bool copied) noexcept {
    if (!copied) transfer.failed.store(true, std::memory_order_relaxed);
    transfer.unfinished.fetch_sub(1, std::memory_order_release);
}

}  // namespace

void CmaQueue::Active::fail() const noexcept {
    while (claim_piece(*transfer, Role::sender, Share::any)) finish_piece(*transfer, false);
}

// Aims for an even number of pieces, so that the two ranks' halves are alike.
void CmaQueue::offer(CmaTransfer& transfer, Bytes payload,
                     RmaTransport::RegionId region_id) noexcept {
    const auto divide = [](std::size_t whole, std::size_t by) { return (whole + by - 1) / by; };
    const std::size_t wanted = 2 * divide(payload.size(), 2 * longest_call);
    const std::size_t piece = divide(divide(payload.size(), wanted), page) * page;
    const auto pieces = std::uint16_t(divide(payload.size(), piece));
    transfer.source = reinterpret_cast<std::uintptr_t>(payload.data());
    transfer.size = std::uint32_t(payload.size());
    transfer.piece = std::uint32_t(piece);
    transfer.destination.store(0, std::memory_order_relaxed);
    transfer.unclaimed.store({0, pieces}, std::memory_order_relaxed);
    transfer.unfinished.store(pieces, std::memory_order_relaxed);
    transfer.failed.store(false, std::memory_order_relaxed);
    open_.push({&transfer, payload, region_id});
}

void CmaQueue::accept(CmaTransfer& transfer, std::byte* buffer, std::size_t size) noexcept {
    const Active open{&transfer, {buffer, buffer == nullptr ? 0 : size}, nullptr};
    open_.push(open);
    if (buffer == nullptr) open.fail();
    transfer.destination.store(reinterpret_cast<std::uintptr_t>(buffer), std::memory_order_release);
}

bool CmaQueue::copy(bool alone) noexcept {
    // Not zeroed: only what is filled in is used.
    std::array<iovec, max_accepted> ours;
    std::array<iovec, max_accepted> theirs;
    std::array<CmaTransfer*, max_accepted> owners;
    std::size_t count = 0;
    std::size_t bytes = 0;
    const auto gather = [&](Share share, std::size_t most) {
        for (std::size_t i = 0; i < std::min(size(), max_accepted); ++i) {
            if (count == most || bytes >= longest_call / 2) return;
            const auto& [transfer, local, region_id] = (*this)[i];
            const std::uint64_t remote =
                role_ == Role::receiver ? transfer->source
                                        : transfer->destination.load(std::memory_order_acquire);
            const auto at = remote == 0 ? std::nullopt : claim_piece(*transfer, role_, share);
            if (!at) continue;
            // Clamped to the payload, since the peer can write to the CmaTransfer.
            const Bytes rest = local.subspan(std::min(*at, local.size()));
            const std::size_t length = std::min<std::size_t>(transfer->piece, rest.size());
            ours[count] = {const_cast<std::byte*>(rest.data()), length};
            theirs[count] = {reinterpret_cast<void*>(remote + *at), length};  // NOLINT(*-to-ptr)
            owners[count++] = transfer;
            bytes += length;
        }
    };
    if (alone) gather(Share::any, max_accepted);
    gather(alone ? Share::any : Share::own_half, max_accepted);
    if (count == 0) gather(Share::any, max_accepted / 4);
    if (count == 0) return false;

    const PeerMemory::Pieces pieces{ours.data(), theirs.data(), count, bytes};
    const bool copied = role_ == Role::receiver ? peer_.read(pieces) : peer_.write(pieces);
    for (CmaTransfer* transfer : std::span(owners).first(count)) finish_piece(*transfer, copied);
    return true;
}

}  // namespace ferry::sm
