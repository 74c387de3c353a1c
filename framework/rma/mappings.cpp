#include "framework/rma/mappings.hpp"

#include "framework/rma/regions.hpp"

namespace ferry::rma {
namespace {

// Acquire pairs with the store in ~Region(), in the owner's process.
bool is_live(const SharedMemory& memory) noexcept {
    return RegionTrailer::of(memory).live.load(std::memory_order_acquire);
}

}  // namespace

void Mappings::add(const RegionName& name, const Descriptor& descriptor) noexcept try {
    std::erase_if(by_index_, [](const auto& entry) { return !is_live(entry.second.memory); });
    SharedMemory memory;
    if (memory.map(descriptor) || memory.bytes().size() < sizeof(RegionTrailer)) return;
    const std::size_t size = std::min(RegionTrailer::of(memory).size, memory.bytes().size());
    by_index_.insert_or_assign(name.index, Mapping{name.secret, std::move(memory), size});
} catch (const std::bad_alloc&) {
    // As after any other failure to map it, the region is reached by RMA packets.
}

std::optional<Status> Mappings::apply(const RmaRequest& request, std::byte* local) noexcept {
    const auto found = by_index_.find(request.region.index);
    if (found == by_index_.end() || found->second.secret != request.region.secret)
        return std::nullopt;
    const Mapping& mapping = found->second;
    const std::span<std::byte> bytes = mapping.memory.bytes().first(mapping.size);
    if (!is_live(mapping.memory)) {
        by_index_.erase(found);
        return FERRY_BAD_KEY;
    }
    const Status status = check_and_apply(request, bytes, FERRY_READ | FERRY_WRITE, local);
    // The owner may release the region as soon as it sees a write, and the write has still
    // succeeded. But a release during a get zeroes the pages that are being read.
    if (status != FERRY_DONE || request.kind != RmaRequest::Kind::get) return status;
    std::atomic_thread_fence(std::memory_order_acquire);
    return is_live(mapping.memory) ? FERRY_DONE : FERRY_BAD_KEY;
}

}  // namespace ferry::rma
