// What the C entry points share: arguments are checked there, and no exception goes further.
#pragma once

#include "framework/core/context.hpp"

namespace ferry::core {

inline Context& inner(ferry_context* context) noexcept {
    return *static_cast<Context*>(context);
}
inline const Context& inner(const ferry_context* context) noexcept {
    return *static_cast<const Context*>(context);
}
inline Endpoint& inner(ferry_endpoint* endpoint) noexcept {
    return *static_cast<Endpoint*>(endpoint);
}
inline const Endpoint& inner(const ferry_endpoint* endpoint) noexcept {
    return *static_cast<const Endpoint*>(endpoint);
}

inline Bytes bytes_at(const void* data, std::size_t size) noexcept {
    return {static_cast<const std::byte*>(data), size};
}

// Whatever is thrown without a status of its own is a shortage in the system.
template <typename Call>
Status guarded(Call call) noexcept try {
    return call();
} catch (const Error& error) {
    return error.status();
} catch (const std::exception&) {
    return FERRY_NO_RESOURCES;
}

template <typename Call>
Status on_endpoint(ferry_endpoint* endpoint, Call call) noexcept {
    const Gate::Entry entry(inner(endpoint).gate());
    return guarded([&] { return call(inner(endpoint)); });
}

}  // namespace ferry::core
