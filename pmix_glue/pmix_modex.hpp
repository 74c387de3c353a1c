// The modex over PMIx. Answers arrive on PMIx's own thread.
#pragma once

#include "pmix_glue/modex.hpp"

namespace ferry::modex {

bool launched_with_pmix() noexcept;
std::unique_ptr<Modex> join_pmix(bool in_runtime);

}  // namespace ferry::modex
