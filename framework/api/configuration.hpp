// All that follows from the settings and this host, before any job is joined. Opening a context and
// inspecting one both begin here.
#pragma once

#include "framework/mca/components.hpp"
#include "framework/net/interfaces.hpp"

namespace ferry::api {

struct Configuration {
    Configuration(const ferry_options& options, const Machine& machine);

    mca::Notices notices;
    mca::Sources sources;
    mca::Parameters parameters;
    mca::Components components;
    std::vector<net::Nic> nics;
};

/// For a configuration that will make no links, so that it need not load the host's topology.
class AnyMachine final : public Machine {
public:
    void keep_near(std::span<std::byte> /*memory*/) const noexcept override {}
    [[nodiscard]] bool is_near(const char* /*device*/) const noexcept override { return true; }
};

/// Describes a configuration to the inspector.
void inspect(const Configuration& configuration, const ferry_inspector& inspector);

}  // namespace ferry::api
