// Ferry's parameters as Open MPI's variables, for ompi_info and MPI_T: btl_X is btl_ferry_X, and
// btl is btl_ferry_components. The library reads Open MPI's sources itself, as it does for ferry's
// own programs, so that the two cannot disagree.
#pragma once

#include <deque>
#include <ferry/ferry.hpp>

#include "opal.hpp"

namespace ferry::openmpi {

/// Has ferry read the files of the running Open MPI, which may not be where it was built against.
Options options_for_this_open_mpi();

class Variables {
public:
    /// Registers one for each parameter that ferry has on this host.
    explicit Variables(const mca_base_component_t& component);

    [[nodiscard]] bool uses_shared_memory() const noexcept { return uses_shared_memory_; }

private:
    struct Variable {
        std::string suffix;
        std::string initial;
        char* value;  // Open MPI writes here, and frees it.
    };

    void add(const ferry_parameter_info& parameter);

    const mca_base_component_t& component_;
    std::deque<Variable> variables_;
    bool uses_shared_memory_ = false;
};

}  // namespace ferry::openmpi
