// The parameters, components and interfaces that follow from the settings and this host, before any
// job is joined. ferry_open() and ferry_inspect() both begin here, on the calling thread.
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

void inspect(const Configuration& configuration, const ferry_inspector& inspector);

}  // namespace ferry::api
