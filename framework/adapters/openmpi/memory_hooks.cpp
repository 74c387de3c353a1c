#include "memory_hooks.hpp"

#include <atomic>
#include <thread>

#include "opal.hpp"

extern "C" {
#include <opal/mca/memory/base/base.h>
#include <opal/memoryhooks/memory.h>
#include <opal/runtime/opal_params.h>
}

namespace ferry::openmpi {
namespace {

// Another thread may be in the hook while it is removed. These are sequentially consistent, so that
// either it sees no context or the remover sees it.
std::atomic<ferry_context*> hooked = nullptr;
std::atomic<unsigned> in_hook = 0;

void on_release(void* base, std::size_t size, void* /*user*/, bool /*from_alloc*/) noexcept {
    ++in_hook;
    if (ferry_context* context = hooked) ferry_forget_memory(context, base, size);
    --in_hook;
}

}  // namespace

void start_memory_hooks(ferry_context* context) noexcept {
    constexpr int needed = OPAL_MEMORY_FREE_SUPPORT | OPAL_MEMORY_MUNMAP_SUPPORT;
    if (opal_leave_pinned == 0 || ferry_cache_registrations(context, 0) == 0) return;
    if (mca_base_framework_open(&opal_memory_base_framework, MCA_BASE_OPEN_DEFAULT) != OPAL_SUCCESS)
        return;
    if ((opal_mem_hooks_support_level() & needed) != needed ||
        opal_mem_hooks_register_release(on_release, nullptr) != OPAL_SUCCESS)
        return void(mca_base_framework_close(&opal_memory_base_framework));
    hooked = context;
    ferry_cache_registrations(context, 1);
}

void stop_memory_hooks() noexcept {
    if (hooked == nullptr) return;
    ferry_cache_registrations(hooked, 0);
    hooked = nullptr;
    opal_mem_hooks_unregister_release(on_release);
    while (in_hook > 0) std::this_thread::yield();
    mca_base_framework_close(&opal_memory_base_framework);
}

}  // namespace ferry::openmpi
