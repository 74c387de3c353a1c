// Preloaded into a rank, this holds each of its lookups of ferry's records for $FERRY_TEST_HOLD
// seconds.
#include <dlfcn.h>
#include <pmix.h>

#include <cstdio>
#include <string>
#include <thread>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
pmix_status_t PMIx_Get_nb(const pmix_proc_t* proc, const char* key, const pmix_info_t* info,
                          size_t count, pmix_value_cbfunc_t callback, void* user) {
    const auto real = reinterpret_cast<decltype(&PMIx_Get_nb)>(dlsym(RTLD_NEXT, "PMIx_Get_nb"));
    if (key == nullptr || !std::string_view(key).starts_with("ferry"))
        return real(proc, key, info, count, callback, user);
    const std::chrono::seconds hold(std::stoi(std::getenv("FERRY_TEST_HOLD")));
    std::printf("held the lookup of rank %u\n", proc->rank);
    std::fflush(stdout);
    std::thread([=, peer = *proc] {
        std::this_thread::sleep_for(hold);
        real(&peer, key, info, count, callback, user);
    }).detach();
    return PMIX_SUCCESS;
}
