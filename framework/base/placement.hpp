// This rank's CPU and NUMA affinity, from hwloc. Computed on the thread that opens the context.
#pragma once

#include <ferry/component.hpp>

#include "framework/base/host_flag.hpp"

struct hwloc_topology;
struct hwloc_bitmap_s;

namespace ferry {

/// This host, from the launcher's XML if there is any. It is loaded once, and kept for the process.
hwloc_topology* host_topology(const std::string& offered);

class Placement final : public Machine {
public:
    using Bitmap = std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_s*)>;

    /// For the calling thread's binding or, if they are given, for those processors.
    Placement(hwloc_topology* topology, std::uint32_t local_ranks,
              const hwloc_bitmap_s* processors = nullptr);

    [[nodiscard]] std::uint32_t local_ranks() const noexcept override { return local_ranks_; }
    [[nodiscard]] std::uint32_t local_index() const noexcept override;
    void bind_to_local_numa(std::span<std::byte> memory) const noexcept override;
    [[nodiscard]] bool is_near(const char* device) const noexcept override;

    /// The rank's cores with all their hardware threads. There the progress thread shares the
    /// rank's caches, can use an idle sibling, and takes no time from another rank's core.
    [[nodiscard]] const hwloc_bitmap_s* thread_processors() const noexcept { return cores_.get(); }
    [[nodiscard]] const hwloc_bitmap_s* nodes() const noexcept { return nodes_.get(); }
    /// Binds the calling thread to thread_processors().
    void bind_thread() const noexcept;

private:
    hwloc_topology* topology_;
    std::uint32_t local_ranks_;
    Bitmap cores_;
    Bitmap nodes_;
    mutable std::optional<HostFlag> index_flag_;  // Held from the first call of local_index().
    mutable std::uint32_t local_index_ = 0;
};

}  // namespace ferry
