// Preloaded into a rank, this names each library that adds to the environment.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

namespace {

void report(const void* caller) {
    Dl_info library{};
    dladdr(caller, &library);
    std::fprintf(stderr, "environment changed by %s\n", library.dli_fname);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int setenv(const char* name, const char* value, int overwrites) noexcept {
    report(__builtin_return_address(0));
    return reinterpret_cast<decltype(&setenv)>(dlsym(RTLD_NEXT, "setenv"))(name, value, overwrites);
}

int putenv(char* entry) noexcept {
    report(__builtin_return_address(0));
    return reinterpret_cast<decltype(&putenv)>(dlsym(RTLD_NEXT, "putenv"))(entry);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
