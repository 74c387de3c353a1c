#include "pmix_glue/libpmix.hpp"

#include <dlfcn.h>

#include "pmix_glue/modex.hpp"

namespace ferry::modex {
namespace {

constexpr const char* pmix_soname = "libpmix.so.2";

// Searches the global scope, as the linker would, so that a preloaded library can interpose.
template <typename Function>
void resolve(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(RTLD_DEFAULT, name));
    if (function == nullptr) {
        throw Failure(std::string(pmix_soname) + " has no " + name + ", which PMIx 4.2 has");
    }
}

LibPmix load_libpmix() {
    if (dlopen(pmix_soname, RTLD_LAZY | RTLD_GLOBAL) == nullptr) throw Failure(dlerror());
    LibPmix library{};
    resolve(library.init, "PMIx_Init");
    resolve(library.finalize, "PMIx_Finalize");
    resolve(library.put, "PMIx_Put");
    resolve(library.commit, "PMIx_Commit");
    resolve(library.fence, "PMIx_Fence");
    resolve(library.get, "PMIx_Get");
    resolve(library.get_nb, "PMIx_Get_nb");
    resolve(library.info_load, "PMIx_Info_load");
    resolve(library.value_destruct, "PMIx_Value_destruct");
    resolve(library.error_string, "PMIx_Error_string");
    return library;
}

}  // namespace

const LibPmix& libpmix() {
    static const LibPmix library = load_libpmix();
    return library;
}

bool is_pmix_initialized() noexcept {
    const Owner<void, dlclose> loaded(dlopen(pmix_soname, RTLD_LAZY | RTLD_NOLOAD));
    if (!loaded) return false;
    const auto initialized =
        reinterpret_cast<decltype(&PMIx_Initialized)>(dlsym(loaded.get(), "PMIx_Initialized"));
    return initialized != nullptr && initialized() != 0;
}

pmix_proc_t process(const std::string& job, pmix_rank_t rank) {
    pmix_proc_t named{};
    job.copy(named.nspace, PMIX_MAX_NSLEN);
    named.rank = rank;
    return named;
}

void require(pmix_status_t status, const char* call) {
    if (status != PMIX_SUCCESS)
        throw Failure(std::string(call) + ": " + libpmix().error_string(status));
}

void put(const std::string& key, std::string bytes) {
    pmix_value_t value{};
    value.type = PMIX_BYTE_OBJECT;
    value.data.bo = {bytes.data(), bytes.size()};
    require(libpmix().put(PMIX_GLOBAL, key.c_str(), &value), "PMIx_Put");
}

}  // namespace ferry::modex
