// Preloaded into a program, this prints at its end how often it has registered memory.
#include <dlfcn.h>
#include <infiniband/verbs.h>

#include <atomic>
#include <cstdio>

namespace {

std::atomic<unsigned> count = 0;

[[gnu::destructor]] void report() {
    std::printf("registrations %u\n", count.load());
}

}  // namespace

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova, unsigned access) {
    static void* const real = dlsym(dlopen("libibverbs.so.1", RTLD_NOW), __func__);
    ++count;
    return reinterpret_cast<decltype(ibv_reg_mr_iova2)*>(real)(pd, addr, length, iova, access);
}
