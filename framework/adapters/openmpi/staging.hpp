// Puts from GPU memory and gets into it, a chunk at a time through a bounce buffer on the host.
// Each later chunk is started by the completion of the one before.
#pragma once

#include "module.hpp"

namespace ferry::openmpi {

/// As ferry_put or ferry_get, on the transfer's local address and with its request.
Status start_staged(Transfer& transfer, std::size_t size, const Key& key,
                    std::uint64_t offset) noexcept;

}  // namespace ferry::openmpi
