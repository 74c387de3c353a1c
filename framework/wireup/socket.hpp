// The system calls behind wire-up. None of them blocks.
#pragma once

#include <ferry/component.hpp>

#include "framework/wireup/routes.hpp"

namespace ferry::wireup {

/// Descriptor::open, raising the soft limit on descriptors if that is what stands in the way.
Descriptor open_descriptor(const std::function<int()>& create) noexcept;
Descriptor open_socket(int family) noexcept;
void turn_on(const Descriptor& socket, int level, int option) noexcept;

/// Begins to connect. When the socket is writable, connect_result() tells how that went.
std::error_code start_connect(const Route& route, Descriptor& socket) noexcept;
std::error_code connect_result(const Descriptor& socket) noexcept;

}  // namespace ferry::wireup
