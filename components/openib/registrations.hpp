// The user's memory as the ports know it: regions for peers' RDMA, and the local buffers of this
// rank's own. Needs the worker's lock.
#pragma once

#include <map>

#include "adapters.hpp"
#include "registration_cache.hpp"

namespace ferry::openib {

class Registrations {
public:
    /// Call before any other memory is registered. The cache takes at most half of ulimit -l.
    explicit Registrations(std::size_t cache_size) noexcept;

    /// Ports are numbered in the order of these calls.
    void add_port(ibv_pd* domain, const Adapter& adapter) { ports_.push_back({domain, adapter}); }
    [[nodiscard]] RegistrationCache& cache() noexcept { return cache_; }

    /// As Component::register_memory.
    std::unique_ptr<MemoryRegistration> register_memory(
        const Component::MemoryToRegister& wanted) noexcept;

    /// The scatter entry for local memory that a region holds.
    [[nodiscard]] std::optional<ibv_sge> find_in_region(PortNumber port, Bytes memory,
                                                        bool writable) const noexcept;
    /// Registers the whole buffer if the cache takes it, and otherwise just the chunk.
    SharedRegion pin(PortNumber port, Bytes chunk, Bytes whole, bool writable) noexcept;

private:
    class Region;
    struct Domain {
        ibv_pd* domain;
        Adapter adapter;
    };

    bool pins_safely_;
    std::vector<Domain> ports_;
    RegistrationCache cache_;
    std::multimap<const std::byte*, const Region*> regions_;
};

}  // namespace ferry::openib
