// The regions that one peer has allocated in shared memory and this rank has mapped. An operation
// on them is a plain load or store, and completes at once. Needs the worker's lock.
#pragma once

#include <map>
#include <optional>

#include "framework/rma/packets.hpp"

namespace ferry::rma {

class Mappings {
public:
    /// If the memory cannot be mapped, the region is still reached by RMA packets.
    void add(const RegionName& name, const Descriptor& descriptor) noexcept;
    /// Nothing if the region is not mapped.
    std::optional<Status> apply(const RmaRequest& request, std::byte* local) noexcept;

private:
    struct Mapping {
        RegionName::Secret secret;
        SharedMemory memory;
        std::size_t size;
    };

    std::map<std::uint32_t, Mapping> by_index_;
};

}  // namespace ferry::rma
