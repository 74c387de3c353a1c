// Threads for components, which see only the public headers.
#include <ferry/component.hpp>

#include "progress/thread.hpp"

namespace ferry {

std::thread start_component_thread(const char* name, std::function<void()> body) {
    return progress::start_thread(name, std::move(body));
}

}  // namespace ferry
