// Gives pages of memory to a socket without copying them, by vmsplice and splice. One pipe serves
// all of a context's sockets, since the kernel limits each user's pipe buffers. On the data path.
#pragma once

#include <ferry/component.hpp>

namespace ferry::tcp {

class Splicer {
public:
    /// If the system refuses what it needs, every send fails.
    explicit Splicer(std::uint32_t local_ranks) noexcept;

    /// How many of the bytes the socket has taken. Nothing if the memory cannot be spliced or the
    /// socket has failed, and a plain send must then be tried.
    std::optional<std::size_t> send(const Descriptor& socket, Bytes bytes, bool has_more) noexcept;

private:
    void discard(std::size_t size) noexcept;

    Descriptor read_end_;
    Descriptor write_end_;
    Descriptor null_device_;
};

}  // namespace ferry::tcp
