// Preloaded into a rank, this has PMIx offer the host's topology as a null string.
#include <dlfcn.h>
#include <pmix.h>

#include <cstdio>
#include <string_view>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
pmix_status_t PMIx_Get(const pmix_proc_t* proc, const char* key, const pmix_info_t* info,
                       size_t count, pmix_value_t** value) {
    const auto real = reinterpret_cast<decltype(&PMIx_Get)>(dlsym(RTLD_NEXT, "PMIx_Get"));
    if (key == nullptr || key != std::string_view(PMIX_HWLOC_XML_V2))
        return real(proc, key, info, count, value);
    std::fputs("gave a null topology\n", stderr);
    *value = static_cast<pmix_value_t*>(std::calloc(1, sizeof **value));
    (*value)->type = PMIX_STRING;
    return PMIX_SUCCESS;
}
