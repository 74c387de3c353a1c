#include "buffers.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

namespace ferry::openib {
namespace {

// One doorbell serves this many buffers, and meanwhile they cannot be filled.
constexpr std::size_t repost_batch = 16;

std::string describe_registration() {
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (limit.rlim_cur == RLIM_INFINITY) return "ibv_reg_mr";
    return fmt::format("{} KiB cannot be locked, with ulimit -l at {}", Buffers::total_size / 1024,
                       limit.rlim_cur / 1024);
}

// The device may be writing it.
std::atomic_ref<std::uint32_t> filler_of(std::byte* buffer) noexcept {
    return std::atomic_ref(reinterpret_cast<Header*>(buffer)->queue_pair);
}

}  // namespace

Buffers::Buffers(ibv_pd* domain, const Machine& machine) {
    Descriptor unshared;
    if (const auto error = memory_.create(total_size, unshared))
        throw std::system_error(error, "mmap");
    machine.keep_near(memory_.bytes());
    const std::string call = describe_registration();
    region_.reset(
        made(ibv_reg_mr(domain, at(0), total_size, IBV_ACCESS_LOCAL_WRITE), call.c_str()));
    ibv_srq_init_attr wanted{.attr = {.max_wr = for_receiving, .max_sge = 1}};
    queue_.reset(made(ibv_create_srq(domain, &wanted), "ibv_create_srq"));
    for (std::size_t i = 0; i < for_sending; ++i) free_.push_back(Index(for_receiving + i));
    waiting_.reserve(repost_batch);
    for (std::size_t i = 0; i < for_receiving; ++i) repost(Index(i));
}

std::optional<Buffers::Index> Buffers::take_for_sending() noexcept {
    if (free_.empty()) return std::nullopt;
    const Index index = free_.back();
    free_.pop_back();
    return index;
}

void Buffers::repost(Index index) noexcept {
    filler_of(at(index)).store(0, std::memory_order_relaxed);
    waiting_.push_back(index);
    if (waiting_.size() == repost_batch) post_waiting();
}

void Buffers::reclaim_from(std::uint32_t queue_pair) noexcept {
    for (std::size_t i = 0; i < for_receiving; ++i) {
        if (!posted_[i] || filler_of(at(Index(i))).load(std::memory_order_relaxed) != queue_pair)
            continue;
        note_filled(Index(i));
        repost(Index(i));
    }
}

// The queue has room for them all, so this fails only with the device.
void Buffers::post_waiting() noexcept {
    std::array<ibv_sge, repost_batch> pieces{};
    std::array<ibv_recv_wr, repost_batch> requests{};
    for (std::size_t i = 0; i < repost_batch; ++i) {
        pieces[i] = piece(waiting_[i], size);
        requests[i] = {waiting_[i], i + 1 < repost_batch ? &requests[i + 1] : nullptr, &pieces[i],
                       1};
        posted_.set(waiting_[i]);
    }
    waiting_.clear();
    ibv_recv_wr* refused = nullptr;
    ibv_post_srq_recv(queue_.get(), requests.data(), &refused);
}

}  // namespace ferry::openib
