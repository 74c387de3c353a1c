// The memory regions that this rank has registered or allocated for RMA. Needs the worker's lock.
#pragma once

#include <atomic>
#include <unordered_map>

#include "framework/rma/key.hpp"

struct ferry_region {};

namespace ferry::rma {

class Region;

/// The worker that owns a region. ferry_release() has only the region to find it by.
class RegionOwner : public Interface {
public:
    virtual void release(Region& region) noexcept = 0;
    virtual bool set_number(Region& region, std::uint64_t number) = 0;
};

/// The last bytes of an allocated region's shared memory, for the peers that map it.
struct RegionTrailer {
    static RegionTrailer& of(const SharedMemory& memory) noexcept {
        return *reinterpret_cast<RegionTrailer*>(memory.bytes().last(sizeof(RegionTrailer)).data());
    }

    std::uint64_t size;
    std::atomic<bool> live;  ///< Cleared by ~Region(), and read by Mappings.
};

class Region : public ferry_region {
public:
    Region(RegionOwner& owner, std::span<std::byte> bytes, unsigned rights) noexcept
        : owner_(owner), bytes_(bytes), rights_(rights) {}
    /// Allocates shared memory that peers on this host can map. Throws std::system_error.
    Region(RegionOwner& owner, std::size_t size);
    ~Region();

    [[nodiscard]] RegionOwner& owner() const noexcept { return owner_; }
    [[nodiscard]] std::span<std::byte> bytes() const noexcept { return bytes_; }
    [[nodiscard]] unsigned rights() const noexcept { return rights_; }
    /// Empty unless the region was allocated.
    [[nodiscard]] const Descriptor& descriptor() const noexcept { return descriptor_; }
    [[nodiscard]] Key key() const noexcept;
    /// Registers the memory for RDMA, if the component can and no other has done so.
    void register_memory(Component& component, PortMask ports) noexcept;

    /// Records who has used the region, since their channels must stop before a release.
    void add_user(ferry_endpoint* peer) noexcept {
        has_many_users |= user != nullptr && user != peer;
        user = peer;
    }
    ferry_endpoint* user = nullptr;
    bool has_many_users = false;

private:
    friend class Regions;

    [[nodiscard]] std::uint64_t registered_address() const noexcept;

    RegionOwner& owner_;
    std::span<std::byte> bytes_;
    unsigned rights_;
    RegionName name_{};
    std::optional<std::uint64_t> number_;
    SharedMemory memory_;
    Descriptor descriptor_;
    std::unique_ptr<MemoryRegistration> registration_;
};

class Regions {
public:
    Region& add(std::unique_ptr<Region> region);
    /// False if the number is taken, or the region has one.
    bool set_number(Region& region, std::uint64_t number);
    void remove(const Region& region) noexcept;
    /// From now on find() fails, so that peers cannot prolong the close with new transfers.
    void close() noexcept { closed_ = true; }
    [[nodiscard]] bool empty() const noexcept { return free_slots_.size() == slots_.size(); }
    [[nodiscard]] Region* find(const RegionName& name) const noexcept;

private:
    std::vector<std::unique_ptr<Region>> slots_;
    std::vector<std::uint32_t> free_slots_;
    std::unordered_map<std::uint64_t, Region*> by_number_;
    bool closed_ = false;
    // A runtime registers memory for each large message, so one call for random bytes serves many.
    std::array<RegionName::Secret, 64> secrets_{};
    std::size_t secrets_left_ = 0;
};

}  // namespace ferry::rma
