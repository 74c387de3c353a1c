#include "teardown.hpp"

#include "opal.hpp"

#if OPAL_MAJOR_VERSION < 5
extern "C" {
#include <ompi/mca/hook/base/base.h>
}
#endif

namespace ferry::openmpi {

#if OPAL_MAJOR_VERSION >= 5

// Cleanups run in the reverse of their order, and the communicators' has been added by now.
void call_before_teardown(void (*callback)()) noexcept {
    opal_finalize_append_cleanup([](void* call) { reinterpret_cast<void (*)()>(call)(); }, "ferry",
                                 reinterpret_cast<void*>(callback));
}

#else

// Open MPI 4.1's hook comes too early, while buffered sends still need the BTL. But the first thing
// that it releases after its fence is the list of data representations, so the hook adds an item
// whose destructor makes the call.
void call_before_teardown(void (*callback)()) noexcept {
    static void (*call)() = nullptr;
    static opal_class_t item_class{.cls_name = "ferry_teardown_t",
                                   .cls_parent = OBJ_CLASS(opal_list_item_t),
                                   .cls_destruct = [](opal_object_t* /*item*/) { call(); },
                                   .cls_sizeof = sizeof(opal_list_item_t)};
    static ompi_hook_base_component_t hook{.hookm_mpi_finalize_top = [] {
        opal_list_append(&ompi_registered_datareps,
                         reinterpret_cast<opal_list_item_t*>(opal_obj_new(&item_class)));
    }};
    call = callback;
    ompi_hook_base_register_callbacks(&hook);
}

#endif

}  // namespace ferry::openmpi
