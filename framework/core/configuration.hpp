// All that follows from the settings and this host, before any job is joined. Opening a context and
// inspecting one both begin here.
#pragma once

#include "framework/core/placement.hpp"
#include "framework/mca/components.hpp"
#include "framework/wireup/interfaces.hpp"

namespace ferry::core {

struct Configuration {
    /// `topology` is the launcher's description of this host, or empty.
    Configuration(const ferry_options& options, const std::string& topology);

    mca::Notices notices;
    mca::Sources sources;
    mca::Parameters parameters;
    Placement placement;
    mca::Components components;
    std::vector<wireup::Nic> nics;
};

/// Describes a configuration to the inspector.
void inspect(const Configuration& configuration, const ferry_inspector& inspector);

}  // namespace ferry::core
