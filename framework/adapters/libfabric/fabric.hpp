// The fabric, from which domains and event queues are opened. Any thread.
#pragma once

#include "fid.hpp"

namespace ferry::libfabric {

class Fabric final : public Object<Fabric, fid_fabric, FI_CLASS_FABRIC> {
public:
    explicit Fabric(bool for_mpi) noexcept;

    /// FI_FERRY_FOR_MPI.
    const bool is_for_mpi;
};

}  // namespace ferry::libfabric
