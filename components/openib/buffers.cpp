#include "buffers.hpp"

#include <algorithm>

namespace ferry::openib {
namespace {

// One ibv_post_srq_recv posts this many buffers. More would keep too many out of the queue.
constexpr std::size_t repost_batch = 16;

// Each send costs the receiver an acknowledgement, which larger buffers spare.
constexpr std::size_t large_buffer = std::size_t{36} * 1024;
constexpr std::size_t small_buffer = std::size_t{9} * 1024;

constexpr std::size_t least_for_receiving = 128;
// In a gather, each peer sends before the receiver polls. One that finds no buffer waits 0.64 ms.
constexpr std::size_t receives_per_peer = 4;

// Atomic, because the device may be writing the header.
std::atomic_ref<std::uint32_t> qp_number_in(std::byte* buffer) noexcept {
    return std::atomic_ref(reinterpret_cast<Header*>(buffer)->queue_pair);
}

}  // namespace

// The receive buffers take at most a quarter of ulimit -l, beyond the first.
Buffers::Buffers(ibv_pd* domain, const Machine& machine, std::size_t room)
    : domain_(domain),
      machine_(machine),
      size_(is_locked_memory_scarce() ? small_buffer : large_buffer),
      max_for_receiving_(std::clamp(std::min(room, lockable_bytes() / 4 / size_),
                                    least_for_receiving, most_for_receiving)) {
    // The queue has spare entries, since a device may lose one with a half-filled buffer.
    ibv_srq_init_attr wanted{
        .attr = {.max_wr = 2 * std::uint32_t(max_for_receiving_), .max_sge = 1}};
    queue_.reset(
        create_or_throw("ibv_create_srq", [&] { return ibv_create_srq(domain, &wanted); }));
    for (std::size_t i = 0; i < for_sending; ++i) free_.push_back(Index(i));
    waiting_.reserve(max_for_receiving_);
    while (count() < for_sending + least_for_receiving) add_block();
}

void Buffers::add_block() {
    const std::size_t bytes = per_block * size_ + sizeof(std::uint64_t);
    Block block;
    Descriptor unshared;
    if (const auto error = block.memory.create(bytes, unshared))
        throw std::system_error(error, "mmap");
    machine_.bind_to_local_numa(block.memory.bytes());
    std::byte* base = block.memory.bytes().data();
    block.region.reset(
        create_or_throw(pinning_call((for_sending + least_for_receiving) * size_).c_str(), [&] {
            return ibv_reg_mr_iova2(domain_, base, bytes, reinterpret_cast<std::uintptr_t>(base),
                                    IBV_ACCESS_LOCAL_WRITE | relaxed_ordering);
        }));
    blocks_.push_back(std::move(block));
    for (std::size_t i = std::max(count() - per_block, for_sending); i < count(); ++i)
        repost(Index(i));
}

void Buffers::grow_for(std::size_t peers) noexcept try {
    const std::size_t wanted =
        std::min(least_for_receiving + receives_per_peer * peers, max_for_receiving_);
    while (count() + per_block <= for_sending + wanted) add_block();
} catch (const std::exception&) {
    // Senders wait for the buffers that there are.
}

std::optional<Buffers::Index> Buffers::take_for_sending() noexcept {
    if (free_.empty()) return std::nullopt;
    const Index index = free_.back();
    free_.pop_back();
    return index;
}

void Buffers::repost(Index index) noexcept {
    qp_number_in(at(index)).store(0, std::memory_order_relaxed);
    waiting_.push_back(index);
    if (waiting_.size() >= repost_batch) post_waiting();
}

void Buffers::reclaim_from(std::uint32_t queue_pair) noexcept {
    for (std::size_t i = for_sending; i < count(); ++i) {
        if (!posted_[i] || qp_number_in(at(Index(i))).load(std::memory_order_relaxed) != queue_pair)
            continue;
        mark_filled(Index(i));
        repost(Index(i));
    }
}

void Buffers::post_waiting() noexcept {
    std::array<ibv_sge, repost_batch> sges{};
    std::array<ibv_recv_wr, repost_batch> requests{};
    for (std::size_t i = 0; i < repost_batch; ++i) {
        sges[i] = sge(waiting_[i], size_);
        requests[i] = {waiting_[i], i + 1 < repost_batch ? &requests[i + 1] : nullptr, &sges[i], 1};
    }
    ibv_recv_wr* refused = requests.data();  // In case the provider fails without setting it.
    const bool took_all = ibv_post_srq_recv(queue_.get(), requests.data(), &refused) == 0;
    const auto end =
        waiting_.begin() + (took_all ? std::ptrdiff_t(repost_batch) : refused - requests.data());
    std::for_each(waiting_.begin(), end, [this](Index index) { posted_.set(index); });
    waiting_.erase(waiting_.begin(), end);
}

}  // namespace ferry::openib
