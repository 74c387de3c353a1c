#include "framework/base/placement.hpp"

#include <hwloc.h>
#include <hwloc/linux.h>

namespace ferry {
namespace {

Placement::Bitmap new_bitmap() {
    Placement::Bitmap bitmap(hwloc_bitmap_alloc(), hwloc_bitmap_free);
    if (!bitmap) throw std::bad_alloc();
    return bitmap;
}

hwloc_topology* load(const std::string& xml) {
    hwloc_topology* topology = nullptr;
    if (hwloc_topology_init(&topology) != 0) throw std::system_error(last_error(), "hwloc");
    if (!xml.empty() &&
        hwloc_topology_set_xmlbuffer(topology, xml.c_str(), int(xml.size() + 1)) == 0) {
        hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM);
    }
    // Every rank of the host does this at once, so only cores and nodes are looked for. The x86
    // component would visit each processor in turn.
    hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    if (hwloc_topology_load(topology) == 0) return topology;
    const std::error_code error = last_error();
    hwloc_topology_destroy(topology);
    if (xml.empty()) throw std::system_error(error, "hwloc");
    return load("");  // The launcher's hwloc may be newer than ours.
}

}  // namespace

hwloc_topology* host_topology(const std::string& offered) {
    static hwloc_topology* const topology = load(offered);
    return topology;
}

Placement::Placement(hwloc_topology* topology, std::uint32_t local_ranks,
                     const hwloc_bitmap_s* processors)
    : topology_(topology), local_ranks_(local_ranks), cores_(new_bitmap()), nodes_(new_bitmap()) {
    const Bitmap bound = new_bitmap();
    if (processors != nullptr ||
        hwloc_get_cpubind(topology, bound.get(), HWLOC_CPUBIND_THREAD) != 0) {
        hwloc_bitmap_copy(bound.get(), processors != nullptr
                                           ? processors
                                           : hwloc_topology_get_allowed_cpuset(topology));
    }
    hwloc_bitmap_copy(cores_.get(), bound.get());
    for (hwloc_obj_t core = nullptr;
         (core = hwloc_get_next_obj_covering_cpuset_by_type(topology, bound.get(), HWLOC_OBJ_CORE,
                                                            core)) != nullptr;) {
        hwloc_bitmap_or(cores_.get(), cores_.get(), core->cpuset);
    }
    hwloc_cpuset_to_nodeset(topology, bound.get(), nodes_.get());
}

// Launchers tell a rank's place on its host in different ways, and some not at all.
std::uint32_t Placement::local_index() const noexcept {
    constexpr std::uint32_t max_contexts = 4096;
    if (index_flag_) return local_index_;
    while (!index_flag_.emplace(local_index_, 'i').try_hold() && local_index_ < max_contexts)
        ++local_index_;
    return local_index_;
}

// Not strict: when the nodes are full, other memory is better than none.
void Placement::bind_to_local_numa(std::span<std::byte> memory) const noexcept {
    if (hwloc_bitmap_isincluded(hwloc_topology_get_topology_nodeset(topology_), nodes_.get()))
        return;
    hwloc_set_area_membind(topology_, memory.data(), memory.size(), nodes_.get(),
                           HWLOC_MEMBIND_BIND, HWLOC_MEMBIND_BYNODESET);
}

bool Placement::is_near(const char* device) const noexcept try {
    const Bitmap beside = new_bitmap();
    const std::string path = std::string(device) + "/device/local_cpus";
    return hwloc_linux_read_path_as_cpumask(path.c_str(), beside.get()) == 0 &&
           hwloc_bitmap_intersects(beside.get(), cores_.get()) != 0;
} catch (const std::bad_alloc&) {
    return false;
}

void Placement::bind_thread() const noexcept {
    hwloc_set_cpubind(topology_, cores_.get(), HWLOC_CPUBIND_THREAD);
}

}  // namespace ferry
