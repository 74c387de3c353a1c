// A copy whose stores bypass the caches. A reader that shares no cache with the writer then fetches
// the bytes from memory, which can be quicker than from the writer's cache. Any thread.
#pragma once

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include "layout.hpp"

namespace ferry::sm {

/// The bytes are ordered before a later release store, as those of memcpy are.
inline void copy_non_temporal(Bytes from, std::byte* to) noexcept {
#if defined(__x86_64__)
    const std::size_t head = std::min(-reinterpret_cast<std::uintptr_t>(to) % line, from.size());
    const std::size_t tail = head + (from.size() - head) / line * line;
    copy_bytes(from.first(head), to);
#pragma GCC unroll 4
    for (std::size_t at = head; at < tail; at += sizeof(__m128i)) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                         _mm_loadu_si128(reinterpret_cast<const __m128i*>(&from[at])));
    }
    copy_bytes(from.subspan(tail), to + tail);
    _mm_sfence();
#else
    copy_bytes(from, to);
#endif
}

}  // namespace ferry::sm
