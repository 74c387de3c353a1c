// Preloaded into a program, this prints at its end how often ferry has registered memory. Open
// MPI's other components, such as osc/ucx, register some of their own when they start.
#include <dlfcn.h>
#include <infiniband/verbs.h>

#include <atomic>
#include <cstdio>
#include <string_view>

namespace {

std::atomic<unsigned> count = 0;

[[gnu::destructor]] void report() {
    std::printf("registrations %u\n", count.load());
}

}  // namespace

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova, unsigned access) {
    static void* const real = dlsym(dlopen("libibverbs.so.1", RTLD_NOW), __func__);
    Dl_info caller{};
    if (dladdr(__builtin_return_address(0), &caller) != 0 &&
        std::string_view(caller.dli_fname).ends_with("ferry_btl_openib.so"))
        ++count;
    return reinterpret_cast<decltype(ibv_reg_mr_iova2)*>(real)(pd, addr, length, iova, access);
}
