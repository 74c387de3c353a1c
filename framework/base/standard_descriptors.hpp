// Occupies whichever of descriptors 0, 1 and 2 are closed, so that the libraries under ferry do not
// take them and then receive what the program prints. They still cannot be read or written.
#pragma once

namespace ferry {

class StandardDescriptorGuard {
public:
    StandardDescriptorGuard();
    StandardDescriptorGuard(const StandardDescriptorGuard&) = delete;
    StandardDescriptorGuard& operator=(const StandardDescriptorGuard&) = delete;
    ~StandardDescriptorGuard();
};

}  // namespace ferry
