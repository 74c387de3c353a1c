#include "framework/base/placement.hpp"

#include <hwloc.h>

#include "tests/support/catch.hpp"
#include "tests/support/scratch.hpp"

namespace ferry::test {
namespace {

std::string listed(const hwloc_bitmap_s* bitmap) {
    std::array<char, 64> text{};
    hwloc_bitmap_list_snprintf(text.data(), text.size(), bitmap);
    return text.data();
}

}  // namespace

TEST_CASE("rings go to the rank's NUMA nodes and the progress thread to its cores") {
    const auto [binding, thread, nodes] =
        GENERATE(table<const char*, std::string, std::string>({{"0", "0-1", "0"},
                                                               {"10-11", "10-11", "1"},
                                                               {"7,8", "6-9", "0-1"},
                                                               {"0-15", "0-15", "0-1"}}));
    hwloc_topology* topology = nullptr;
    hwloc_topology_init(&topology);
    REQUIRE(hwloc_topology_set_synthetic(topology, "pack:2 numa:1 core:4 pu:2") == 0);
    REQUIRE(hwloc_topology_load(topology) == 0);
    const Placement::Bitmap bound(hwloc_bitmap_alloc(), hwloc_bitmap_free);
    hwloc_bitmap_list_sscanf(bound.get(), binding);

    const Placement placement(topology, 1, bound.get());
    CHECK(listed(placement.thread_processors()) == thread);
    CHECK(listed(placement.nodes()) == nodes);
    Scratch device;
    device.write("device/local_cpus", "0000ff00\n");  // Beside the second package.
    CHECK(placement.is_near(device.path().c_str()) == (nodes != "0"));
    hwloc_topology_destroy(topology);
}

TEST_CASE("a topology from the launcher that cannot be read is replaced by this host's own") {
    CHECK(hwloc_get_nbobjs_by_type(host_topology("<topology version=\"99\">"), HWLOC_OBJ_PU) > 0);
}

}  // namespace ferry::test
