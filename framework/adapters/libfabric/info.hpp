// What the provider offers, and its answer to fi_getinfo. Any thread.
#pragma once

#include "fid.hpp"

namespace ferry::libfabric {

inline constexpr const char* provider_name = "ferry";

/// A longer inject would spare more requests, but must be copied if it cannot leave at once.
inline constexpr std::size_t inject_size = 4096;
inline constexpr std::size_t iov_limit = 4;
/// The rest of ferry's immediate data says whether there is any.
inline constexpr std::size_t cq_data_size = 4;
/// How many RMA operations and atomics an endpoint may have under way.
inline constexpr std::size_t tx_size = 4096;

/// The flags that ask for a send to complete only once it has arrived.
inline constexpr std::uint64_t remote_completion_flags =
    FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE;
inline constexpr std::uint64_t default_tx_flags =
    FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | remote_completion_flags | FI_MATCH_COMPLETE;
inline constexpr std::uint64_t default_rx_flags = FI_COMPLETION | FI_MULTI_RECV;

/// Whether the provider has all that `wanted` asks for.
bool satisfies(const fi_info& wanted) noexcept;

/// It opens nothing, since every program that finds the provider calls it.
int get_info(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
             const fi_info* hints, fi_info** info) noexcept;

}  // namespace ferry::libfabric
