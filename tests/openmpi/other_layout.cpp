// Preloaded, it makes Open MPI's objects look as large as those of its debug build.
#include "framework/adapters/openmpi/opal.hpp"

namespace {

[[gnu::constructor]] void enlarge_objects() {
    opal_free_list_item_t_class.cls_sizeof += 40;
}

}  // namespace
