// The text of btl_base_report: one line that sums up a rank's peers, and lines for single peers.
#pragma once

#include "framework/worker/worker.hpp"

namespace ferry::api {

/// Needs the worker's lock.
help::Text counter_report(const worker::Worker& worker, std::uint64_t strangers,
                          std::size_t max_peers);

}  // namespace ferry::api
