// The blocks of a segment that all its owner's peers share, for payloads that are too long for
// their own rings. A sender claims a block, and the receiver frees it. Any process may use it.
//
// Nobody ever waits for another's step, so a sender that stops or dies keeps only its own blocks.
#pragma once

#include <optional>

#include "layout.hpp"

namespace ferry::sm {

class BlockPool {
public:
    using Block = std::uint32_t;

    static std::size_t size(const Geometry& geometry) noexcept {
        return holders_size(geometry) + small_count(geometry) * small_block +
               geometry.large_blocks * large_block;
    }

    /// This end's view, for the link with that number.
    BlockPool(std::byte* memory, const Geometry& geometry, std::uint32_t link) noexcept
        : holders_(reinterpret_cast<Holder*>(memory),
                   small_count(geometry) + geometry.large_blocks),
          blocks_(memory + holders_size(geometry)),
          small_count_(small_count(geometry)),
          holder_(std::uint16_t(link + 1)) {}

    /// Takes the first free block, so that those in use stay few and in the caches.
    std::optional<Block> claim(std::size_t size) noexcept {
        for (Holder& holder : holders_for(size)) {
            std::uint16_t nobody = 0;
            if (holder.load(std::memory_order_relaxed) == 0 &&
                holder.compare_exchange_strong(nobody, holder_, std::memory_order_acquire))
                return Block(&holder - holders_.data());
        }
        return std::nullopt;
    }
    [[nodiscard]] bool has_room(std::size_t size) const noexcept {
        return std::ranges::any_of(holders_for(size), [](const Holder& holder) {
            return holder.load(std::memory_order_relaxed) == 0;
        });
    }
    /// Frees the block, if this link holds it. The release pairs with the acquire in claim().
    void free(Block block) noexcept {
        std::uint16_t holder = holder_;
        holders_[block % holders_.size()].compare_exchange_strong(holder, 0,
                                                                  std::memory_order_release);
    }
    /// Frees all of this link's blocks. Neither end may use them any more.
    void free_all() noexcept {
        for (Block block = 0; block < holders_.size(); ++block) free(block);
    }

    /// A corrupt number still gives some block.
    [[nodiscard]] std::span<std::byte> bytes(Block block) const noexcept {
        const std::size_t index = block % holders_.size();
        if (index < small_count_) return {blocks_ + index * small_block, small_block};
        return {blocks_ + small_count_ * small_block + (index - small_count_) * large_block,
                large_block};
    }

private:
    using Holder = std::atomic<std::uint16_t>;  // A link's number plus one, or zero.

    // A page, and room for a runtime's header.
    static constexpr std::size_t small_block = 4096 + line_pair;
    static constexpr std::size_t large_block = round_up(max_message, line_pair);

    static std::size_t small_count(const Geometry& geometry) noexcept {
        return std::size_t{4} * geometry.large_blocks;
    }
    static std::size_t holders_size(const Geometry& geometry) noexcept {
        return round_up((small_count(geometry) + geometry.large_blocks) * sizeof(Holder),
                        line_pair);
    }
    [[nodiscard]] std::span<Holder> holders_for(std::size_t size) const noexcept {
        return size <= small_block ? holders_.first(small_count_) : holders_.subspan(small_count_);
    }

    std::span<Holder> holders_;
    std::byte* blocks_;
    std::size_t small_count_;
    std::uint16_t holder_;
};

}  // namespace ferry::sm
