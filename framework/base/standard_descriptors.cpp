#include "framework/base/standard_descriptors.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <mutex>
#include <vector>

namespace ferry {
namespace {

// The descriptors are the process's, so the guards of threads that open at once share them.
struct Placeholders {
    std::mutex mutex;
    unsigned guards = 0;
    std::vector<int> held;
};

Placeholders& placeholders() {
    static Placeholders instance;
    return instance;
}

}  // namespace

StandardDescriptorGuard::StandardDescriptorGuard() {
    auto& [mutex, guards, held] = placeholders();
    const std::lock_guard lock(mutex);
    int number = -1;
    while ((number = open("/", O_PATH | O_CLOEXEC)) >= 0 && number <= STDERR_FILENO)
        held.push_back(number);
    if (number >= 0) close(number);
    ++guards;
}

StandardDescriptorGuard::~StandardDescriptorGuard() {
    auto& [mutex, guards, held] = placeholders();
    const std::lock_guard lock(mutex);
    if (--guards > 0) return;
    for (const int number : held) close(number);
    held.clear();
}

}  // namespace ferry
