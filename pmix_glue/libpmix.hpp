// libpmix, loaded on first use. A host with a modex of its own may have another PMIx in the
// process, with other symbols under the same soname. Any thread.
#pragma once

#include <pmix.h>

#include <memory>
#include <string>

namespace ferry::modex {

struct LibPmix {
    decltype(&PMIx_Init) init;
    decltype(&PMIx_Finalize) finalize;
    decltype(&PMIx_Put) put;
    decltype(&PMIx_Commit) commit;
    decltype(&PMIx_Fence) fence;
    decltype(&PMIx_Get) get;
    decltype(&PMIx_Get_nb) get_nb;
    decltype(&PMIx_Info_load) info_load;
    decltype(&PMIx_Value_destruct) value_destruct;
    decltype(&PMIx_Error_string) error_string;
};

/// Throws Failure if the library is missing or too old.
const LibPmix& libpmix();

/// Whether something in this process is a client of libpmix already. It loads nothing.
bool is_pmix_initialized() noexcept;

struct FreeValue {
    void operator()(pmix_value_t* value) const noexcept {
        libpmix().value_destruct(value);
        std::free(value);
    }
};
using OwnedValue = std::unique_ptr<pmix_value_t, FreeValue>;

pmix_proc_t process(const std::string& job, pmix_rank_t rank);
// These two throw Failure.
void require(pmix_status_t status, const char* call);
void put(const std::string& key, std::string bytes);

}  // namespace ferry::modex
