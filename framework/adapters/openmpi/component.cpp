// The entry point of mca_btl_ferry.so. Open MPI's component functions take no user pointer, so the
// variables and the module are static to this file.
#include <cstdio>
#include <cstdlib>
#include <optional>

#include "compatibility.hpp"
#include "device.hpp"
#include "find_variable.hpp"
#include "memory_hooks.hpp"
#include "module.hpp"
#include "opal_modex.hpp"
#include "selection.hpp"
#include "teardown.hpp"
#include "variables.hpp"

extern "C" FERRY_API mca_btl_base_component_t mca_btl_ferry_component;

namespace ferry::openmpi {
namespace {

std::optional<Variables> variables;
Module* module = nullptr;
#if OPAL_MAJOR_VERSION < 5
std::optional<OpalModex> modex;
#endif

int register_parameters() noexcept try {
    if (!is_for_this_open_mpi()) return OPAL_ERR_NOT_AVAILABLE;
    variables.emplace(mca_btl_ferry_component.btl_version);
    return OPAL_SUCCESS;
} catch (const std::exception&) {
    return OPAL_ERR_OUT_OF_RESOURCE;
}

int open_component() noexcept {
    start_device_support();
    return displace_other_btls();
}

int close_component() noexcept {
    stop_device_support();
    return OPAL_SUCCESS;
}

// Open MPI can switch threads on after it has started its BTLs, when a context's choice is final.
// A program that has begun with a session may well open another at a higher level.
bool may_switch_threads_on() noexcept {
    return ompi_mpi_state != OMPI_MPI_STATE_INIT_STARTED || is_enabled("mpi_ft_detector_thread") ||
           is_enabled<int>("btl_tcp_progress_thread");
}

[[noreturn]] void refuse_late_threads() noexcept {
    std::fputs(
        "ferry: Open MPI has switched threads on after MPI_Init, when ferry had already started "
        "without locks.\n  The program, or one of its libraries, has probably opened a session "
        "with "
        "MPI_THREAD_MULTIPLE.\n  Add --mca btl_ferry_base_thread_safe 1.\n",
        stderr);
    std::_Exit(EXIT_FAILURE);
}

void after_fence() {
#if OPAL_MAJOR_VERSION < 5
    modex->after_fence();
#endif
    if (!variables->uses_shared_memory()) prefer_osc_sm();
    if (module->has_background_handlers)
        call_before_teardown([] { ferry_stop_background_handlers(module->context.handle()); });
}

int finalize(mca_btl_base_module_t* /*base*/) noexcept {
    module->close();
    delete std::exchange(module, nullptr);
    return OPAL_SUCCESS;
}

mca_btl_base_module_t** initialize(int* count, bool /*progress_threads*/, bool mpi_threads) noexcept
    try {
    *count = 0;
    Options options = options_for_this_open_mpi();
    options.shares_launcher = options.in_open_mpi = true;
    options.thread_safe = mpi_threads || opal_using_threads() || may_switch_threads_on();
#if OPAL_MAJOR_VERSION < 5
    options.modex = &modex.emplace().callbacks();
#endif
    Context context(options);
    const bool thread_safe = options.thread_safe ||
                             context.parameter("btl_base_thread_safe") == "1" ||
                             context.parameter("btl_base_background_handlers") == "1";
    auto made = std::make_unique<Module>(mca_btl_ferry_component, std::move(context), thread_safe);
    made->btl_finalize = finalize;
    made->after_fence = after_fence;
    made->before_close = stop_memory_hooks;
    if (made->has_background_handlers) {
        // The flag protects only ob1's matching. All its other locks need threads switched on.
        made->btl_flags |= MCA_BTL_FLAGS_BTL_PROGRESS_THREAD_ENABLED;
        opal_set_using_threads(true);
    }

    // Open MPI frees it.
    auto** list = static_cast<mca_btl_base_module_t**>(std::malloc(sizeof(void*)));
    if (list == nullptr) return nullptr;
    list[(*count)++] = module = made.release();
    start_memory_hooks(module->context.handle());
    return list;
} catch (const std::exception&) {
    return nullptr;  // Ferry has logged the reason.
}

// Where Open MPI yields, it does so whenever this returns 0. A yield costs as much as a hundred
// polls, and a rank that tests between short steps of its work would do little else.
[[gnu::noinline]] int progress_slow_path() noexcept {
    constexpr unsigned polls_per_yield = 4;
    if (module == nullptr) return 0;
    if (opal_using_threads() && !module->is_thread_safe) refuse_late_threads();
    if (module->recovery == Recovery::ulfm) module->exchange_failures();
    if (!opal_progress_yield_when_idle) return int(module->context.progress());
    thread_local unsigned polls = 0;
    return int(module->context.poll()) + (++polls % polls_per_yield != 0 ? 1 : 0);
}

// The usual case is a tail call, since a program may poll between any two steps of its work.
int progress() noexcept {
    const bool is_usual = module != nullptr && !opal_using_threads() &&
                          module->recovery != Recovery::ulfm && !opal_progress_yield_when_idle;
    return is_usual ? int(ferry_progress(module->context.handle())) : progress_slow_path();
}

}  // namespace
}  // namespace ferry::openmpi

mca_btl_base_component_t mca_btl_ferry_component{
    .btl_version = {MCA_BTL_DEFAULT_VERSION("ferry"),
                    .mca_open_component = ferry::openmpi::open_component,
                    .mca_close_component = ferry::openmpi::close_component,
                    .mca_register_component_params = ferry::openmpi::register_parameters},
    .btl_init = ferry::openmpi::initialize,
    .btl_progress = ferry::openmpi::progress,
};
