// The entry point of mca_pml_ferry.so. It decides whether it can serve, and joins the context that
// the BTL has opened. Runs in MPI_Init and MPI_Finalize, and where communicators are made.
#include <climits>
#include <cstdio>
#include <cstring>

#include "../compatibility.hpp"
#include "../find_variable.hpp"
#include "../started_btls.hpp"
#include "request.hpp"

namespace ferry::openmpi::pml {
namespace {

// Above those of Open MPI's own PMLs.
constexpr int priority = 100;

mca_pml_base_module_t module{};

// The layout of a communicator has changed even between patch releases.
bool is_for_this_release() noexcept {
    std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> running{};
    int length = 0;
    PMPI_Get_library_version(running.data(), &length);
    std::array<char, 40> built{};
    const auto size =
        std::size_t(std::snprintf(built.data(), built.size(), "Open MPI v%d.%d.%d",
                                  OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION));
    return std::strncmp(running.data(), built.data(), size) == 0 &&
           std::isdigit(running[size]) == 0 &&
           ompi_communicator_t_class.cls_sizeof == sizeof(ompi_communicator_t) &&
           ompi_group_t_class.cls_sizeof == sizeof(ompi_group_t) &&
           ompi_request_t_class.cls_sizeof == sizeof(ompi_request_t) &&
           ompi_datatype_t_class.cls_sizeof == sizeof(ompi_datatype_t);
}

// Open MPI then takes ob1, unless the user has asked for this PML alone.
mca_pml_base_module_t* decline(const char* reason, bool is_expected) noexcept {
    char* const* selection = find_variable<char*>("pml");
    const bool is_demanded =
        selection != nullptr && *selection != nullptr && std::strcmp(*selection, "ferry") == 0;
    if ((is_demanded || !is_expected) && is_first_rank()) {
        std::fprintf(stderr, "ferry: mca_pml_ferry.so is not used, since %s\n%s", reason,
                     is_demanded ? "  Leave the pml setting unset.\n" : "");
    }
    return nullptr;
}

int enable(bool is_selected) noexcept {
    if (!is_selected) return OMPI_SUCCESS;
    // These are ob1's tags, which nothing else uses.
    return Request::create_pool() &&
                   ferry_open_matcher(state.context, MCA_BTL_TAG_PML, &state.matcher) == FERRY_DONE
               ? OMPI_SUCCESS
               : OMPI_ERR_OUT_OF_RESOURCE;
}

void abort_job(mca_btl_base_module_t* /*btl*/, std::int32_t /*flags*/, opal_proc_t* /*failed*/,
               char* text) noexcept {
    if (ompi_mpi_state < OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT)
        ompi_mpi_errors_are_fatal_comm_handler(nullptr, nullptr, text);
}

// Windows reach the BTL through the BML, which learns here of the processes on this host.
int add_procs(ompi_proc_t** processes, std::size_t count) noexcept {
    if (count == 0) return OMPI_SUCCESS;
    opal_bitmap_t reachable;
    OBJ_CONSTRUCT(&reachable, opal_bitmap_t);
    int error = mca_pml_base_pml_check_selected("ferry", processes, count);
    if (error == OMPI_SUCCESS) error = opal_bitmap_init(&reachable, int(count));
    if (error == OMPI_SUCCESS) error = mca_bml.bml_add_procs(count, processes, &reachable);
    if (error == OMPI_SUCCESS) error = mca_bml.bml_register_error(abort_job);
    if (error == OMPI_SUCCESS)
        error = opal_progress_register(state.btl->btl_component->btl_progress);
    OBJ_DESTRUCT(&reachable);
    return error;
}

int del_procs(ompi_proc_t** processes, std::size_t count) noexcept {
    return mca_bml.bml_del_procs(count, processes);
}

int add_comm(ompi_communicator_t* communicator) noexcept try {
    communicator->c_pml_comm = new Communicator(*communicator);
    return OMPI_SUCCESS;
} catch (const std::bad_alloc&) {
    return OMPI_ERR_OUT_OF_RESOURCE;
}

// Its index is soon reused, and a message that was never received must not reach the next user.
int del_comm(ompi_communicator_t* communicator) noexcept {
    const Selector any = Communicator::of(communicator).any_message();
    Envelope envelope;
    ferry_matched* left = nullptr;
    while (state.matcher != nullptr &&
           ferry_tagged_probe(state.matcher, &any, &envelope, &left) == FERRY_DONE)
        ferry_tagged_discard(state.matcher, left);
    delete static_cast<Communicator*>(std::exchange(communicator->c_pml_comm, nullptr));
    return OMPI_SUCCESS;
}

mca_pml_base_module_t* initialize(int* chosen_priority, bool progress_threads,
                                  bool mpi_threads) noexcept try {
    // ULFM takes every request for one of ob1's.
    if (is_enabled("mpi_ft_enable")) return decline("ULFM needs pml/ob1.", true);
    if (mca_bml_base_init(progress_threads, mpi_threads) != OMPI_SUCCESS) return nullptr;
    mca_btl_base_module_t* btl = can_read_open_mpis_lists() ? ferrys_btl() : nullptr;
    if (btl == nullptr) return decline("ferry's BTL has not started.", true);
    if (!is_for_this_release()) {
        return decline(
            "it was built for another release of Open MPI.\n  Ferry's BTL works under pml/ob1, "
            "which is slower. Build ferry against this Open MPI.",
            false);
    }
    state.btl = &Module::of(btl);
    state.context = state.btl->context.handle();

    module.pml_enable = enable;
    module.pml_add_procs = add_procs;
    module.pml_del_procs = del_procs;
    module.pml_add_comm = add_comm;
    module.pml_del_comm = del_comm;
    module.pml_start = Request::start_persistent;
    module.pml_max_contextid = Communicator::max_index;
    module.pml_max_tag = INT_MAX;
#if OPAL_MAJOR_VERSION >= 5
    module.pml_flags = MCA_PML_BASE_FLAG_SUPPORTS_EXT_CID;
#endif
    for (const auto* each : started_btls()) {
        if ((each->btl_module->btl_flags & MCA_BTL_FLAGS_SINGLE_ADD_PROCS) != 0)
            module.pml_flags |= MCA_PML_BASE_FLAG_REQUIRE_WORLD;
    }
    set_send_functions(module);
    set_receive_functions(module);
    *chosen_priority = priority;
    return &module;
} catch (const std::bad_alloc&) {
    return nullptr;
}

// The context closes now, since it may hold requests and will outlast this plugin otherwise.
int finalize() noexcept {
    if (std::exchange(state.matcher, nullptr) == nullptr) return OMPI_SUCCESS;
    const int error = mca_bml.bml_finalize();
    state.btl->close();
    OBJ_DESTRUCT(&state.requests);
    return error;
}

// Open MPI considers only the PMLs on this list. It adds the first of those that the user has
// named, or else its own.
int open_component() noexcept {
    for (const char* name : {"ferry", "ob1"})
        opal_pointer_array_add(&mca_pml_base_pml, strdup(name));
    return OMPI_SUCCESS;
}

}  // namespace
}  // namespace ferry::openmpi::pml

#if OPAL_MAJOR_VERSION >= 5
#define FERRY_PML_VERSION MCA_PML_BASE_VERSION_2_1_0
#else
#define FERRY_PML_VERSION MCA_PML_BASE_VERSION_2_0_0
#endif

extern "C" {
FERRY_API mca_pml_base_component_t mca_pml_ferry_component{
    .pmlm_version = {FERRY_PML_VERSION, .mca_component_name = "ferry",
                     .mca_open_component = ferry::openmpi::pml::open_component},
    .pmlm_init = ferry::openmpi::pml::initialize,
    .pmlm_finalize = ferry::openmpi::pml::finalize,
};
}
