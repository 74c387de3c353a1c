// The entry point of mca_hook_ferry.so, which Open MPI loads whichever BTLs and PML it selects. It
// says in one line what carries traffic in place of ferry, and why. Runs in MPI_Init, and in the
// thread that makes a window.
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "compatibility.hpp"
#include "find_variable.hpp"
#include "started_btls.hpp"

// clang-format off
extern "C" {
#include <ompi/mca/hook/hook.h>
#include <ompi/mca/osc/osc.h>

// Their headers do not compile as C++. The PML's component begins with what every component has.
extern mca_base_framework_t ompi_coll_base_framework;
extern mca_base_framework_t ompi_osc_base_framework;
extern mca_base_component_t mca_pml_base_selected_component;
}
// clang-format on

namespace ferry::openmpi {
namespace {

void say(const std::string& line) {
    std::fputs(("ferry: " + line + "\n").c_str(), stderr);
}

/// Null unless the framework has that component open.
const mca_base_component_t* find_component(mca_base_framework_t& framework, std::string_view name) {
    if (!mca_base_framework_is_open(&framework)) return nullptr;
    for (const auto* item :
         items_of<mca_base_component_list_item_t>(framework.framework_components)) {
        if (item->cli_component->mca_component_name == name) return item->cli_component;
    }
    return nullptr;
}

bool is_ferry_listed() {
    char* const* selection = find_variable<char*>("btl");
    if (selection == nullptr || *selection == nullptr) return true;
    const bool excludes = **selection == '^';
    const std::string names = "," + std::string(*selection + (excludes ? 1 : 0)) + ",";
    return (names.find(",ferry,") != std::string::npos) != excludes;
}

/// The names of the BTLs that have started, but for ferry and self, and that `matter`.
template <typename Predicate>
std::string other_btls(Predicate matter) {
    std::string names;
    for (const auto* each : started_btls()) {
        const std::string name = each->btl_component->btl_version.mca_component_name;
        if (name == "ferry" || name == "self" || !matter(*each->btl_module)) continue;
        // A BTL may have a module for each interface.
        if (!names.ends_with("btl/" + name)) names += (names.empty() ? "btl/" : " and btl/") + name;
    }
    return names;
}

void report_messages() {
    const bool speaks_for_job = opal_proc_local_get()->proc_name.vpid == 0;
    const std::string pml = mca_pml_base_selected_component.mca_component_name;
    if (pml != "ferry" && pml != "ob1") {
        if (!speaks_for_job) return;
        return say("pml/" + pml + " carries messages in place of ferry, since Open MPI's pml " +
                   "setting selects it. Leave pml unset.");
    }
    const mca_btl_base_module_t* ferry = ferrys_btl();
    if (ferry == nullptr) {
        std::string others = other_btls([](const mca_btl_base_module_t&) { return true; });
        if (others.empty()) others = "btl/self";
        const std::string start = "Open MPI uses " + others + " in place of ferry, since ";
        if (!is_ferry_listed() && speaks_for_job) {
            say(start + "its btl setting leaves ferry out. Leave btl unset, and choose among " +
                "ferry's components with btl_ferry_components.");
        } else if (is_ferry_listed() && opal_process_info.my_local_rank == 0) {
            say(start + "ferry did not load or start on " + opal_process_info.nodename +
                ". Run ferry-info there.");
        }
        return;
    }
    // ob1's messages go by exclusivity, but osc/rdma may take any BTL that has atomics.
    const std::string rivals = other_btls([&](const mca_btl_base_module_t& other) {
        return (pml == "ob1" && other.btl_exclusivity >= ferry->btl_exclusivity) ||
               (other.btl_flags & MCA_BTL_FLAGS_ATOMIC_FOPS) != 0;
    });
    if (rivals.empty() || !speaks_for_job) return;
    say("Open MPI uses " + rivals + " in place of ferry for some " +
        (pml == "ob1" ? "ranks or " : "") +
        "windows, since its btl setting names both. Leave btl unset.");
}

// These bypass the PML. Each is unused if it is switched off or has no priority.
void report_collectives() {
    if (opal_proc_local_get()->proc_name.vpid != 0) return;
    for (const std::string name : {"fca", "hcoll", "portals4", "sm", "ucc"}) {
        const int* enable = find_variable<int>(("coll_" + name + "_enable").c_str());
        const int* priority = find_variable<int>(("coll_" + name + "_priority").c_str());
        if (find_component(ompi_coll_base_framework, name) == nullptr ||
            (enable != nullptr && *enable == 0) || (priority != nullptr && *priority <= 0))
            continue;
        std::fprintf(stderr,
                     "ferry: coll/%s carries collectives in place of ferry where it can, since "
                     "Open MPI's settings enable it. Use --mca coll ^%s.\n",
                     name.c_str(), name.c_str());
    }
}

constexpr std::array<const char*, 2> foreign_osc_names{"portals4", "ucx"};

/// Open MPI chooses anew for each window, so only the call that makes one shows who has it.
template <std::size_t Index, typename Function = ompi_osc_base_component_select_fn_t>
class WindowWatch;

template <std::size_t Index, typename... Rest>
class WindowWatch<Index,
                  int (*)(ompi_win_t*, void**, std::size_t, int, ompi_communicator_t*, Rest...)> {
public:
    static void start() {
        const auto* found = find_component(ompi_osc_base_framework, foreign_osc_names[Index]);
        auto* component =
            reinterpret_cast<ompi_osc_base_component_t*>(const_cast<mca_base_component_t*>(found));
        if (component != nullptr && component->osc_select != select)
            own_select = std::exchange(component->osc_select, select);
    }

private:
    static int select(ompi_win_t* window, void** base, std::size_t size, int unit,
                      ompi_communicator_t* communicator, Rest... rest) {
        int rank = 0;
        PMPI_Comm_rank(communicator, &rank);
        if (rank == 0 && !is_said.exchange(true, std::memory_order_relaxed)) {
            std::fprintf(stderr,
                         "ferry: osc/%s carries a window in place of ferry, since Open MPI's osc "
                         "settings prefer it, or osc/rdma cannot make that window.\n",
                         foreign_osc_names[Index]);
        }
        return own_select(window, base, size, unit, communicator, rest...);
    }

    static inline ompi_osc_base_component_select_fn_t own_select = nullptr;
    static inline std::atomic<bool> is_said = false;  // Orders nothing.
};

// Without ferry-openmpi's demand for the BTL, the job runs as it would have without the wrapper.
// Unlike setenv, unsetenv frees nothing that another thread's getenv could be reading.
void withdraw() noexcept {
    const char* demanded = std::getenv("OMPI_MCA_btl");
    if (demanded != nullptr && demanded == std::string_view("ferry")) unsetenv("OMPI_MCA_btl");
    if (!is_first_rank()) return;
    std::fputs(
        "ferry: Open MPI uses its own BTLs in place of ferry, which was built for another "
        "Open MPI.\n",
        stderr);
}

std::atomic<bool> has_reported = false;  // Orders nothing.

void report() noexcept try {
    if (has_reported.exchange(true, std::memory_order_relaxed)) return;
    report_messages();
    report_collectives();
    WindowWatch<0>::start();
    WindowWatch<1>::start();
} catch (const std::bad_alloc&) {
    // MPI_Init is about to fail for the same reason.
}

void after_mpi_init(int /*argc*/, char** /*argv*/, int /*requested*/, int* /*provided*/) noexcept {
    report();
}

// Open MPI calls no hook when a session starts, but it makes progress once it has chosen a PML.
int after_selection() noexcept {
    if (*mca_pml_base_selected_component.mca_component_name == '\0') return 0;
    opal_progress_unregister(after_selection);
    report();
    return 0;
}

int open_hook() noexcept {
    // Ferry's lock needs this, which takes 10 ms longer once Open MPI has started its threads.
    syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
    if (!can_read_open_mpis_lists()) {
        withdraw();
        has_reported.store(true, std::memory_order_relaxed);
    } else if (OPAL_MAJOR_VERSION >= 5 && !has_reported.load(std::memory_order_relaxed)) {
        opal_progress_register(after_selection);
    }
    return OPAL_SUCCESS;
}

int close_hook() noexcept {
    if (OPAL_MAJOR_VERSION >= 5) opal_progress_unregister(after_selection);
    return OPAL_SUCCESS;
}

}  // namespace
}  // namespace ferry::openmpi

extern "C" {
ompi_hook_base_component_t mca_hook_ferry_component{
    .hookm_version = {OMPI_HOOK_BASE_VERSION_1_0_0, .mca_component_name = "ferry",
                      .mca_open_component = ferry::openmpi::open_hook,
                      .mca_close_component = ferry::openmpi::close_hook},
    .hookm_mpi_init_bottom = ferry::openmpi::after_mpi_init,
};
}
