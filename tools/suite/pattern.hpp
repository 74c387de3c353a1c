// Bytes that differ for each seed and along their length, beyond 4 GiB too.
#pragma once

#include <cstring>
#include <ferry/ferry.hpp>

namespace ferry::suite {

inline std::uint64_t word_at(std::size_t at, std::uint64_t seed) {
    return (at + seed * 0x10001000100 + 1) * 0x9e3779b97f4a7c15;
}

// With plain pointers, so that these are quick in a build that is not optimised.
inline void fill(std::span<std::byte> bytes, std::uint64_t seed) {
    std::byte* const first = bytes.data();
    for (std::size_t at = 0, size = bytes.size(); at < size; at += 8) {
        const std::uint64_t word = word_at(at, seed);
        size - at >= 8 ? std::memcpy(first + at, &word, 8)
                       : std::memcpy(first + at, &word, size - at);
    }
}

inline bool is_filled(Bytes bytes, std::uint64_t seed) {
    const std::byte* const first = bytes.data();
    for (std::size_t at = 0, size = bytes.size(); at < size; at += 8) {
        std::uint64_t word = word_at(at, seed);
        size - at >= 8 ? std::memcpy(&word, first + at, 8)
                       : std::memcpy(&word, first + at, size - at);
        if (word != word_at(at, seed)) return false;
    }
    return true;
}

}  // namespace ferry::suite
