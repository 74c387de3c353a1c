// Payloads that differ from one message to the next, and along their length.
#pragma once

#include <ferry/ferry.hpp>

#include <cstring>
#include <random>

namespace ferry::test {

inline void write_pattern(std::span<std::byte> bytes, std::uint64_t number) {
    std::uint64_t word = (number + 1) * 0x9e3779b97f4a7c15;
    std::byte* next = bytes.data();
    std::size_t left = bytes.size();
    for (; left >= 8; left -= 8, next += 8, word = word * 6364136223846793005 + 1)
        std::memcpy(next, &word, 8);
    if (left > 0) std::memcpy(next, &word, left);
}

inline std::vector<std::byte> pattern(std::size_t size, std::uint64_t number) {
    std::vector<std::byte> bytes(size);
    write_pattern(bytes, number);
    return bytes;
}

inline bool matches(Bytes bytes, std::size_t size, std::uint64_t number) {
    return bytes.size() == size &&
           (size == 0 || std::memcmp(bytes.data(), pattern(size, number).data(), size) == 0);
}

/// Mostly small, sometimes up to `largest`; the same for the same number.
inline std::size_t mixed_size(std::uint64_t number, std::size_t largest = max_message) {
    std::minstd_rand random(static_cast<std::uint32_t>(number * 7919 + 1));
    random.discard(2);
    const std::size_t limit = random() % 16 == 0 ? largest : random() % 2 == 0 ? 30 : 300;
    return random() % (std::min(limit, largest) + 1);
}

}  // namespace ferry::test
