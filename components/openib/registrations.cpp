#include "registrations.hpp"

#include <algorithm>

namespace ferry::openib {
namespace {

// mlx5 may return a read of up to this size in its completion, and copy it to the scatter entry's
// address as if that were a pointer.
constexpr std::size_t max_read_in_completion = 64;

// Before Linux 5.13, a fork would leave the device with the child's copy of a pinned page.
// libibverbs can prevent that, unless the process has registered memory already.
bool prepare_for_fork() noexcept {
    return ibv_is_fork_initialized() != IBV_FORK_DISABLED || ibv_fork_init() == 0;
}

// Without relaxed ordering, since the owner may be polling the memory.
unsigned access_for(unsigned rights) noexcept {
    return ((rights & FERRY_READ) != 0 ? IBV_ACCESS_REMOTE_READ : 0) |
           ((rights & FERRY_WRITE) != 0 ? IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE : 0);
}

}  // namespace

class Registrations::Region final : public MemoryRegistration {
public:
    Region(Registrations& owner, const Component::MemoryToRegister& wanted)
        : owner_(owner),
          memory_(wanted.memory),
          rights_(wanted.rights),
          entry_(owner.regions_.emplace(memory_.data(), this)) {}
    ~Region() override { owner_.regions_.erase(entry_); }

    /// Ports must be added from the lowest.
    void add(PortNumber port, SharedRegion region) noexcept {
        const auto index = std::size_t(std::popcount(keys.ports));
        keys.rkeys[index] = region->rkey;
        keys.ports |= PortMask(1U << port);
        on_port_[index] = std::move(region);
    }

    [[nodiscard]] std::optional<ibv_sge> describe(ibv_pd* domain, Bytes part,
                                                  bool writable) const noexcept {
        const auto offset = std::size_t(part.data() - memory_.data());
        const auto* const region = std::ranges::find_if(
            on_port_, [&](const SharedRegion& each) { return each && each->pd == domain; });
        if (region == on_port_.end() || offset + part.size() > memory_.size() ||
            (writable && (rights_ & FERRY_WRITE) == 0))
            return std::nullopt;
        return ibv_sge{keys.address + offset, std::uint32_t(part.size()), (*region)->lkey};
    }

private:
    Registrations& owner_;
    Bytes memory_;
    unsigned rights_;
    decltype(regions_)::iterator entry_;
    std::array<SharedRegion, RemoteKeys::max_ports> on_port_;
};

Registrations::Registrations(std::size_t cache_size) noexcept
    : pins_safely_(prepare_for_fork()), cache_(std::min(cache_size, lockable_bytes() / 2)) {}

// A region for all peers takes the ports that this rank prefers.
std::unique_ptr<MemoryRegistration> Registrations::register_memory(
    const Component::MemoryToRegister& wanted) noexcept try {
    if (!pins_safely_ || wanted.memory.empty()) return nullptr;
    auto region = std::make_unique<Region>(*this, wanted);
    const bool is_cached =
        wanted.ports != 0 && wanted.rights == FERRY_READ && cache_.takes(wanted.memory.size());
    const std::uint64_t address = region->keys.address =
        is_cached ? reinterpret_cast<std::uintptr_t>(wanted.memory.data()) : wanted.address;
    for (PortNumber port = 0; port < PortNumber(ports_.size()); ++port) {
        if (wanted.ports != 0 && (wanted.ports >> port & 1) == 0) continue;
        if (std::popcount(region->keys.ports) == RemoteKeys::max_ports) break;
        ibv_pd* domain = ports_[port].domain;
        const auto register_anew = [&] {
            return SharedRegion(
                MemoryRegion(ibv_reg_mr_iova2(domain, wanted.memory.data(), wanted.memory.size(),
                                              address, access_for(wanted.rights))));
        };
        SharedRegion made = is_cached ? cache_.find_or_register(domain, wanted.memory) : nullptr;
        if (!made) made = register_anew();
        if (!made && cache_.clear()) made = register_anew();
        if (made) region->add(port, std::move(made));
    }
    return region->keys.ports != 0 ? std::move(region) : nullptr;
} catch (const std::bad_alloc&) {
    return nullptr;
}

std::optional<ibv_sge> Registrations::find_in_region(PortNumber port, Bytes memory,
                                                     bool writable) const noexcept {
    const auto after = regions_.upper_bound(memory.data());
    if (after == regions_.begin() || !ports_[port].adapter.takes_iova_locally ||
        memory.size() <= max_read_in_completion)
        return std::nullopt;
    return std::prev(after)->second->describe(ports_[port].domain, memory, writable);
}

SharedRegion Registrations::pin(PortNumber port, Bytes chunk, Bytes whole, bool writable) noexcept {
    if (!pins_safely_) return nullptr;
    ibv_pd* domain = ports_[port].domain;
    const unsigned access = writable ? IBV_ACCESS_LOCAL_WRITE : 0;
    SharedRegion region = cache_.find_or_register(domain, whole);
    if (!region) region = register_in_place(domain, chunk, access);
    return region || !cache_.clear() ? region : register_in_place(domain, chunk, access);
}

}  // namespace ferry::openib
