// Finds the port that this rank should use, from the devices and never from a host name. Runs on
// the thread that opens the context.
#pragma once

#include "gids.hpp"
#include "verbs.hpp"

namespace ferry::openib {

struct Port {
    /// Reads the state, the LID and the GIDs anew. Null, or why the port cannot be used.
    const char* refresh();

    DeviceContext context;
    std::uint8_t number = 0;
    std::int64_t only_gid = -1;
    ibv_device_attr limits{};
    ibv_port_attr state{};
    std::vector<Gid> gids{};  ///< Best first; none while it cannot be used.
};

/// The active, selected ports: those near this rank first, and then the faster. What is wrong with
/// each of the others is added to `faults`. Throws std::runtime_error if there is nothing to list.
std::vector<Port> find_ports(const Values& values, const Machine& machine, std::string& faults);

/// Adds "mlx5_0:1: what" to a list.
void add_fault(std::string& faults, const Port& port, std::string_view what);

}  // namespace ferry::openib
