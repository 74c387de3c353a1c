// memcpy for the send path, where most copies are a few words and the call would cost more.
#pragma once

#include <ferry/ferry.hpp>

#include <cstring>

namespace ferry::core {

inline void copy_bytes(Bytes from, std::byte* to) noexcept {
    const std::size_t size = from.size();
    if (size >= 8 && size <= 16) {  // Two words, which overlap as much as they need to.
        std::memcpy(to, from.data(), 8);
        std::memcpy(to + size - 8, from.data() + size - 8, 8);
    } else if (size > 0) {
        std::memcpy(to, from.data(), size);
    }
}

}  // namespace ferry::core
