// What a selector matches, and how the queues index by it.
#pragma once

#include <ferry/tagged.hpp>

namespace ferry::tagged {

inline bool matches(const Selector& selector, const Envelope& envelope) noexcept {
    return ((selector.tag ^ envelope.tag) & selector.mask) == 0 &&
           (selector.source == nullptr || selector.source == envelope.source);
}

/// The parts of an envelope that a selector ignores. MPI has four such combinations.
struct Wildcards {
    static Wildcards of(const Selector& selector) noexcept {
        return {selector.mask, selector.source == nullptr};
    }
    bool operator==(const Wildcards&) const = default;

    /// Equal for a selector with these wildcards and for every envelope that it matches.
    template <typename SelectorOrEnvelope>
    [[nodiscard]] std::uint64_t hash(const SelectorOrEnvelope& key) const noexcept {
        constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
        const auto source = any_source ? 0 : reinterpret_cast<std::uintptr_t>(key.source);
        return ((key.tag & mask) + source * golden_ratio) * golden_ratio;
    }

    std::uint64_t mask;
    bool any_source;
};

}  // namespace ferry::tagged
