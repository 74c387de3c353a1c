// What the C entry points share. They check their arguments, and let no exception escape.
#pragma once

#include "framework/api/context.hpp"

namespace ferry::api {

inline Context& inner(ferry_context* context) noexcept {
    return *static_cast<Context*>(context);
}
inline const Context& inner(const ferry_context* context) noexcept {
    return *static_cast<const Context*>(context);
}
inline worker::Endpoint& inner(ferry_endpoint* endpoint) noexcept {
    return *static_cast<worker::Endpoint*>(endpoint);
}
inline const worker::Endpoint& inner(const ferry_endpoint* endpoint) noexcept {
    return *static_cast<const worker::Endpoint*>(endpoint);
}

inline Bytes bytes_at(const void* data, std::size_t size) noexcept {
    return {static_cast<const std::byte*>(data), size};
}

// An exception with no status of its own means that a system resource has run out.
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
    const poll::BiasedLock::OwnerGuard guard(inner(endpoint).lock());
    return guarded([&] { return call(inner(endpoint)); });
}

}  // namespace ferry::api
