// Open MPI checks only the version of the MCA, and then crashes in a plugin of another build.
#include "compatibility.hpp"

#include <cstdio>
#include <cstdlib>

#include "opal.hpp"

namespace ferry::openmpi {
namespace {

bool has_same_version() noexcept {
    const long running = std::strtol(opal_version_string, nullptr, 10);
    if (running == OPAL_MAJOR_VERSION || running == 0) return true;  // A vendor may rename it.
    if (is_first_rank()) {
        std::fprintf(stderr,
                     "ferry: mca_btl_ferry.so is not used: it was built for Open MPI %d, and this "
                     "is Open MPI %ld.\n  Build ferry against this Open MPI.\n",
                     OPAL_MAJOR_VERSION, running);
    }
    return false;
}

bool has_size(const opal_class_t& running, std::size_t built) noexcept {
    if (running.cls_sizeof == built) return true;
    if (is_first_rank()) {
        std::fprintf(stderr,
                     "ferry: mca_btl_ferry.so is not used: it was built for an Open MPI whose %s "
                     "has %zu bytes, and this one's has %zu.\n  The two were probably configured "
                     "differently, as by --enable-debug or --with-cuda.\n  Build ferry against "
                     "this Open MPI.\n",
                     running.cls_name, built, running.cls_sizeof);
    }
    return false;
}

}  // namespace

bool is_for_this_open_mpi() noexcept {
    return has_same_version() &&
           has_size(opal_free_list_item_t_class, sizeof(opal_free_list_item_t)) &&
           has_size(opal_convertor_t_class, sizeof(opal_convertor_t)) &&
           has_size(opal_proc_t_class, sizeof(opal_proc_t));
}

}  // namespace ferry::openmpi
