// Packers and unpackers for tagged messages, over plain memory.
#pragma once

#include <ferry/tagged.hpp>

#include <algorithm>
#include <thread>

namespace ferry::test {

/// Hands out its bytes in pieces of at most `longest`, and fails once `good` bytes have gone.
struct Packer {
    TaggedMessage message(std::uint64_t tag) {
        const auto pack = [](void* user, void* into, std::size_t room) {
            Packer& self = *static_cast<Packer*>(user);
            self.ran_elsewhere |= std::this_thread::get_id() != self.thread;
            room = std::min({room, self.longest, self.good - self.packed});
            std::copy_n(self.bytes.data() + self.packed, room, static_cast<std::byte*>(into));
            self.packed += room;
            return room;
        };
        return {tag, 0, this, bytes.size(), pack, 0};
    }

    Bytes bytes;
    std::size_t longest = 9'999;
    std::size_t good = SIZE_MAX;
    std::size_t packed = 0;
    std::thread::id thread = std::this_thread::get_id();
    bool ran_elsewhere = false;
};

/// Appends every piece to `bytes`, whatever room it has stated.
inline ReceiveBuffer append_to(std::vector<std::byte>& bytes, std::size_t room) {
    return {&bytes, room, [](void* user, const void* piece, std::size_t size) {
                auto& all = *static_cast<std::vector<std::byte>*>(user);
                const auto* first = static_cast<const std::byte*>(piece);
                all.insert(all.end(), first, first + size);
            }};
}

}  // namespace ferry::test
