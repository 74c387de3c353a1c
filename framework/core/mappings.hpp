// One peer's allocated regions that this rank has mapped. Operations on them are done on the spot.
// On the data path.
#pragma once

#include <map>
#include <optional>

#include "framework/session/notes.hpp"

namespace ferry::core {

class Mappings {
public:
    /// If the memory cannot be mapped, the region goes on being reached through its owner.
    void add(const session::RegionName& name, const Descriptor& descriptor) noexcept;
    /// Nothing if the region is not mapped.
    std::optional<Status> apply(const session::Order& order, std::byte* local) noexcept;

private:
    struct Mapping {
        session::RegionName::Secret secret;
        SharedMemory memory;
        std::size_t size;
    };

    std::map<std::uint32_t, Mapping> by_index_;
};

}  // namespace ferry::core
