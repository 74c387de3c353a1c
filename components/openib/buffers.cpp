#include "buffers.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>

namespace ferry::openib {
namespace {

// One ibv_post_srq_recv posts this many buffers. More would keep too many out of the queue.
constexpr std::size_t repost_batch = 16;

// Each send costs the receiver an acknowledgement, which larger buffers spare.
constexpr std::size_t large_buffer = std::size_t{36} * 1024;
constexpr std::size_t small_buffer = std::size_t{9} * 1024;

rlim_t lockable_kib() noexcept {
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return limit.rlim_cur / 1024;
}

// Atomic, because the device may be writing the header.
std::atomic_ref<std::uint32_t> qp_number_in(std::byte* buffer) noexcept {
    return std::atomic_ref(reinterpret_cast<Header*>(buffer)->queue_pair);
}

}  // namespace

bool is_locked_memory_scarce() noexcept {
    return lockable_kib() < rlim_t{64} * 1024;
}

Buffers::Buffers(ibv_pd* domain, const Machine& machine)
    : size_(is_locked_memory_scarce() ? small_buffer : large_buffer) {
    const std::size_t total_size = (for_receiving + for_sending) * size_;
    Descriptor unshared;
    if (const auto error = memory_.create(total_size, unshared))
        throw std::system_error(error, "mmap");
    machine.bind_to_local_numa(memory_.bytes());
    const std::string call = is_locked_memory_scarce()
                                 ? fmt::format("{} KiB cannot be locked, with ulimit -l at {}",
                                               total_size / 1024, lockable_kib())
                                 : "ibv_reg_mr";
    region_.reset(create_or_throw(call.c_str(), [&] {
        return ibv_reg_mr(domain, at(0), total_size, unsigned{IBV_ACCESS_LOCAL_WRITE});
    }));
    // The queue has spare entries, since a device may lose one with a half-filled buffer.
    ibv_srq_init_attr wanted{.attr = {.max_wr = 2 * for_receiving, .max_sge = 1}};
    queue_.reset(
        create_or_throw("ibv_create_srq", [&] { return ibv_create_srq(domain, &wanted); }));
    for (std::size_t i = 0; i < for_sending; ++i) free_.push_back(Index(for_receiving + i));
    waiting_.reserve(for_receiving);
    for (std::size_t i = 0; i < for_receiving; ++i) repost(Index(i));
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
    for (std::size_t i = 0; i < for_receiving; ++i) {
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
