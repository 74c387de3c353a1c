// What the files of the shim share.
#pragma once

#include <dlfcn.h>

#include <span>
#include <utility>

#include "tests/rdma/shim.hpp"

namespace ferry::test {

inline std::atomic<Shim*> current_shim = nullptr;

template <typename Function>
Function* real(Function* /*ours*/, const char* name) {
    static void* const library = dlopen("libibverbs.so.1", RTLD_NOW);
    return reinterpret_cast<Function*>(dlsym(library, name));
}

/// Counts a refusal, if `error` is one.
inline int refuse_with(int error) {
    if (error != 0) ++current_shim.load()->refusals;
    return error;
}

inline bool fails(std::string_view verb) {
    const Shim* shim = current_shim;
    return shim != nullptr && refuse_with(verb == shim->failing_verb.load() ? 1 : 0) != 0;
}

void interpose_on_ports(ibv_context* context);

}  // namespace ferry::test
