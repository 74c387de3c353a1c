// What the libFuzzer targets share.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <ferry/ferry.hpp>

namespace ferry::test {

inline void require(bool holds) {
    if (!holds) std::abort();
}

class Input {
public:
    Input(const std::uint8_t* data, std::size_t size)
        : rest(std::as_bytes(std::span(data, size))) {}

    Bytes take(std::size_t most) {
        const Bytes taken = rest.first(std::min(most, rest.size()));
        rest = rest.subspan(taken.size());
        return taken;
    }
    /// What is missing is zero.
    template <typename T>
    T take() {
        T value{};
        std::ranges::copy(take(sizeof value), reinterpret_cast<std::byte*>(&value));
        return value;
    }

    Bytes rest;
};

}  // namespace ferry::test
