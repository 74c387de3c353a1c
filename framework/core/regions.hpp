// The memory that this rank has opened to its peers. On the data path.
#pragma once

#include <atomic>

#include "framework/session/key.hpp"

struct ferry_region {};

namespace ferry::core {

class Engine;

/// The last bytes of an allocated region's shared memory, for the peers that map it.
struct RegionTrailer {
    static RegionTrailer& of(const SharedMemory& memory) noexcept {
        return *reinterpret_cast<RegionTrailer*>(memory.bytes().last(sizeof(RegionTrailer)).data());
    }

    std::uint64_t size;
    std::atomic<bool> live;
};

class Region : public ferry_region {
public:
    Region(Engine& owner, std::span<std::byte> bytes, unsigned rights) noexcept;
    /// Allocates. Throws std::system_error.
    Region(Engine& owner, std::size_t size);
    Region(const Region&) = delete;
    Region& operator=(const Region&) = delete;
    ~Region();

    [[nodiscard]] Engine& owner() const noexcept { return owner_; }
    [[nodiscard]] std::span<std::byte> bytes() const noexcept { return bytes_; }
    [[nodiscard]] unsigned rights() const noexcept { return rights_; }
    /// Empty unless the region was allocated.
    [[nodiscard]] const Descriptor& descriptor() const noexcept { return descriptor_; }
    [[nodiscard]] Key key() const noexcept;
    /// Opens it to RDMA, if the component can and no other has.
    void expose(Component& component) noexcept;

    /// A release must recall the memory from the channels of those who have used it.
    void note_user(ferry_endpoint* peer) noexcept {
        has_many_users |= user != nullptr && user != peer;
        user = peer;
    }
    ferry_endpoint* user = nullptr;
    bool has_many_users = false;

private:
    friend class Regions;

    [[nodiscard]] std::uint64_t exposed_address() const noexcept;

    Engine& owner_;
    std::span<std::byte> bytes_;
    unsigned rights_;
    session::RegionName name_{};
    SharedMemory memory_;
    Descriptor descriptor_;
    std::unique_ptr<Exposure> exposure_;
};

class Regions {
public:
    Region& add(std::unique_ptr<Region> region);
    void remove(const Region& region) noexcept;
    /// No region is found any more, so that what peers are owed soon comes to an end.
    void close() noexcept { closed_ = true; }
    [[nodiscard]] Region* find(const session::RegionName& name) const noexcept;

private:
    std::vector<std::unique_ptr<Region>> slots_;
    std::vector<std::uint32_t> free_slots_;
    bool closed_ = false;
    // A runtime registers for each large message, so one system call serves many regions.
    std::array<session::RegionName::Secret, 64> secrets_{};
    std::size_t secrets_left_ = 0;
};

}  // namespace ferry::core
