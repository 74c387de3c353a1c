// The entry point of mca_btl_ferry.so. Open MPI's hooks take no argument of ours, so the variables
// and the module are this file's.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "module.hpp"
#include "selection.hpp"
#include "variables.hpp"

extern "C" FERRY_API mca_btl_base_component_t mca_btl_ferry_component;

namespace ferry::openmpi {
namespace {

std::optional<Variables> variables;
Module* module = nullptr;

// Open MPI 5 loads a plugin built for 4 without complaint, and then crashes in it.
bool is_for_this_open_mpi() noexcept {
    const long running = std::strtol(opal_version_string, nullptr, 10);
    if (running == OPAL_MAJOR_VERSION || running == 0) return true;  // A vendor may rename it.
    const char* rank = std::getenv("PMIX_RANK");
    if (rank == nullptr || std::strcmp(rank, "0") == 0) {
        std::fprintf(stderr,
                     "ferry: mca_btl_ferry.so is not used: it was built for Open MPI %d, and this "
                     "is Open MPI %ld.\n  Build ferry against this Open MPI.\n",
                     OPAL_MAJOR_VERSION, running);
    }
    return false;
}

int register_parameters() noexcept try {
    if (!is_for_this_open_mpi()) return OPAL_ERR_NOT_AVAILABLE;
    variables.emplace(mca_btl_ferry_component.btl_version);
    return OPAL_SUCCESS;
} catch (const std::exception&) {
    return OPAL_ERR_OUT_OF_RESOURCE;
}

int finalize(mca_btl_base_module_t* /*base*/) noexcept {
    module->finalizing.store(true, std::memory_order_relaxed);
    module->context.close();
    delete std::exchange(module, nullptr);
    return OPAL_SUCCESS;
}

mca_btl_base_module_t** initialize(int* count, bool /*progress_threads*/, bool mpi_threads) noexcept
    try {
    *count = 0;
    const bool threads = mpi_threads || opal_using_threads();
    Options options = context_options(variables.value());
    options.thread_safe = threads;
    Context context(options);
    const bool background = context.parameter("btl_base_background_handlers") == "1";
    auto made = std::make_unique<Module>(mca_btl_ferry_component, std::move(context),
                                         threads || background);
    made->btl_finalize = finalize;
    if (background) {
        // The flag protects only ob1's matching. All its other locks need threads switched on.
        made->btl_flags |= MCA_BTL_FLAGS_BTL_PROGRESS_THREAD_ENABLED;
        opal_set_using_threads(true);
    }

    // Open MPI frees it.
    auto** list = static_cast<mca_btl_base_module_t**>(std::malloc(sizeof(void*)));
    if (list == nullptr) return nullptr;
    list[(*count)++] = module = made.release();
    return list;
} catch (const std::exception&) {
    return nullptr;  // Ferry has said why.
}

// Where Open MPI yields, it does so whenever this returns 0. A yield costs as much as a hundred
// polls, and a rank that tests between short steps of its work would do little else.
int progress() noexcept {
    constexpr unsigned polls_per_yield = 4;
    if (module == nullptr) return 0;
    if (!opal_progress_yield_when_idle) return int(module->context.progress());
    thread_local unsigned polls = 0;
    return int(module->context.poll()) + (++polls % polls_per_yield != 0 ? 1 : 0);
}

}  // namespace
}  // namespace ferry::openmpi

mca_btl_base_component_t mca_btl_ferry_component{
    .btl_version = {MCA_BTL_DEFAULT_VERSION("ferry"),
                    .mca_open_component = ferry::openmpi::displace_other_btls,
                    .mca_register_component_params = ferry::openmpi::register_parameters},
    .btl_init = ferry::openmpi::initialize,
    .btl_progress = ferry::openmpi::progress,
};
