// The modex over PMIx. Answers arrive on PMIx's own thread.
#pragma once

#include "pmix_glue/modex.hpp"

namespace ferry::modex {

std::unique_ptr<Modex> join_pmix();

}  // namespace ferry::modex
