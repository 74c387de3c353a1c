// An operation's copy of the caller's iovecs, and its place in them.
#pragma once

#include "info.hpp"

namespace ferry::libfabric {

inline std::size_t total_size(std::span<const iovec> pieces) noexcept {
    std::size_t total = 0;
    for (const iovec& piece : pieces) total += piece.iov_len;
    return total;
}

class IoVector {
public:
    /// There are at most iov_limit pieces.
    void assign(std::span<const iovec> pieces) noexcept {
        pieces_[0] = {};
        for (count_ = 0; count_ < pieces.size(); ++count_) pieces_[count_] = pieces[count_];
        next_ = 0;
    }
    /// The same for a copy of their bytes, so that the caller has them back. Throws std::bad_alloc.
    void assign_copy(std::span<const iovec> pieces) {
        copy_.resize(total_size(pieces));
        assign(pieces);
        pack(this, copy_.data(), copy_.size());
        const iovec whole{copy_.data(), copy_.size()};
        assign({&whole, 1});
    }

    [[nodiscard]] bool is_contiguous() const noexcept { return count_ <= 1; }
    [[nodiscard]] void* base() const noexcept { return pieces_[0].iov_base; }
    [[nodiscard]] bool is_used_up() const noexcept { return next_ >= count_; }
    /// Takes up to `most` bytes off the next piece.
    std::span<std::byte> take(std::size_t most = SIZE_MAX) noexcept {
        iovec& piece = pieces_[next_];
        const std::span taken(static_cast<std::byte*>(piece.iov_base),
                              std::min(most, piece.iov_len));
        piece = {taken.data() + taken.size(), piece.iov_len - taken.size()};
        if (piece.iov_len == 0) ++next_;
        return taken;
    }

    // For ferry, with the vector as `user`.
    static std::size_t pack(void* user, void* into, std::size_t size) noexcept {
        for (std::size_t at = 0; at < size;) {
            const Bytes piece = static_cast<IoVector*>(user)->take(size - at);
            copy_bytes(piece, static_cast<std::byte*>(into) + at);
            at += piece.size();
        }
        return size;
    }
    static void unpack(void* user, const void* from, std::size_t size) noexcept {
        for (Bytes rest(static_cast<const std::byte*>(from), size); !rest.empty();) {
            const std::span piece = static_cast<IoVector*>(user)->take(rest.size());
            copy_bytes(rest.first(piece.size()), piece.data());
            rest = rest.subspan(piece.size());
        }
    }

private:
    std::array<iovec, iov_limit> pieces_{};
    std::size_t count_ = 0;
    std::size_t next_ = 0;
    std::vector<std::byte> copy_;
};

}  // namespace ferry::libfabric
