// Finds the ports that this rank may use, from the devices and never from a host name. Runs on the
// thread that opens the context, and then on the progress thread.
#pragma once

#include "adapters.hpp"
#include "pairing.hpp"
#include "verbs.hpp"

namespace ferry::openib {

struct Port {
    /// Reads the state, the LID, the GIDs and the partition anew. Null, or why it cannot be used.
    const char* refresh();
    /// Such as mlx5_0:1.
    [[nodiscard]] std::string name() const;
    [[nodiscard]] bool is_infiniband() const noexcept {
        return state.link_layer != IBV_LINK_LAYER_ETHERNET;
    }

    DeviceContext context;
    std::uint8_t number = 0;
    std::int64_t only_gid = -1;
    std::uint16_t only_partition = 0;
    ibv_device_attr limits{};
    ibv_port_attr state{};
    std::vector<Gid> gids{};  ///< Best first; none while it cannot be used.
    std::uint16_t pkey_index = 0;
    PortRecord record{};  ///< As it was at the start.
};

struct FoundPorts {
    /// Adds "mlx5_0:1: what" to `faults`.
    void add_fault(std::string_view name, std::string_view what);

    std::vector<Port> ports;       ///< Those that can be used, in the order that this rank prefers.
    std::string faults;            ///< What is wrong with each of the others.
    bool has_active_port = false;  ///< Among those that the settings select.
};

/// Throws std::runtime_error if there is nothing to list.
FoundPorts find_ports(const Values& values, const Machine& machine);

}  // namespace ferry::openib
