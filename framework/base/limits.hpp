// The process's resource limits, and its standard descriptors.
#pragma once

#include <sys/resource.h>

#include <string>

namespace ferry {

/// The soft limit as ulimit shows it: in multiples of `unit`, or "unlimited".
std::string describe_limit(int resource, rlim_t unit = 1);

/// Occupies whichever of descriptors 0, 1 and 2 are closed, so that the libraries under ferry do
/// not take them and then receive what the program prints. They still cannot be read or written.
class StandardDescriptorGuard {
public:
    StandardDescriptorGuard();
    StandardDescriptorGuard(const StandardDescriptorGuard&) = delete;
    StandardDescriptorGuard& operator=(const StandardDescriptorGuard&) = delete;
    ~StandardDescriptorGuard();
};

}  // namespace ferry
