// Rank 1 is held in MPI_Finalize, between the end of its PML and the end of its BTL, while a
// message arrives. It prints whether that was handed to the PML. Needs async_mpi_finalize.
#include <dlfcn.h>

#include <atomic>
#include <cstring>

#include "checks.hpp"
#include "framework/adapters/openmpi/opal.hpp"

namespace {

using namespace ferry::test;

bool holds_finalize = false;
std::atomic<bool> was_handed_over = false;

void watch_for_a_message() {
    mca_btl_base_active_message_trigger[MCA_BTL_TAG_PML + 1].cbfunc = [](auto...) {
        was_handed_over = true;
    };
    announce("finalizing");
    await("sent");
    // Nothing is meant to happen, so there is no condition to wait for. A handler would have run
    // within milliseconds.
    for (int millis = 0; millis < 300 && !was_handed_over; ++millis) usleep(1000);
    print_line(was_handed_over ? "handed over" : "dropped");
}

}  // namespace

int mca_base_framework_close(mca_base_framework_t* framework) {
    if (holds_finalize && std::strcmp(framework->framework_name, "pml") == 0) {
        holds_finalize = false;
        watch_for_a_message();
    }
    return reinterpret_cast<decltype(&mca_base_framework_close)>(
        dlsym(RTLD_NEXT, "mca_base_framework_close"))(framework);
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    exchange(MPI_COMM_WORLD, 1 - rank_in(), 1 - rank_in(), 8);
    holds_finalize = rank_in() == 1;
    if (rank_in() == 0) {
        await("finalizing");
        MPI_Send(nullptr, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        make_progress();
        announce("sent");
    }
    return MPI_Finalize();
}
