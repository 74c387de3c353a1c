// Payloads that differ from one message to the next, and along their length.
#pragma once

#include <random>

#include "tools/suite/pattern.hpp"

namespace ferry::test {

using suite::fill;

inline std::vector<std::byte> pattern(std::size_t size, std::uint64_t number) {
    std::vector<std::byte> bytes(size);
    fill(bytes, number);
    return bytes;
}

inline bool matches(Bytes bytes, std::size_t size, std::uint64_t number) {
    return bytes.size() == size && suite::is_filled(bytes, number);
}

/// Mostly small, sometimes up to `largest`; the same for the same number.
inline std::size_t mixed_size(std::uint64_t number, std::size_t largest = max_message) {
    std::minstd_rand random(static_cast<std::uint32_t>(number * 7919 + 1));
    random.discard(2);
    const std::size_t limit = random() % 16 == 0 ? largest : random() % 2 == 0 ? 30 : 300;
    return random() % (std::min(limit, largest) + 1);
}

}  // namespace ferry::test
