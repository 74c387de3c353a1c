#include "framework/rma/mappings.hpp"

#include "framework/rma/access.hpp"
#include "framework/rma/regions.hpp"

namespace ferry::rma {
namespace {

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
    // As for any other failure to map it.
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
    const Status status = check_access(request, bytes, FERRY_READ | FERRY_WRITE);
    if (status != FERRY_DONE) return status;
    rma::apply(request, bytes, local);
    // The owner may release as soon as it sees a write, and that is no failure. But a release
    // during a get has turned the pages to zeros under it.
    if (request.kind != RmaRequest::Kind::get) return FERRY_DONE;
    std::atomic_thread_fence(std::memory_order_acquire);
    return is_live(mapping.memory) ? FERRY_DONE : FERRY_BAD_KEY;
}

}  // namespace ferry::rma
