// Gives pages of memory to a socket without copying them, by vmsplice and splice. One pipe serves
// all of a context's sockets, since the kernel limits each user's pipe buffers. Needs the worker's
// lock.
#pragma once

#include <ferry/component.hpp>

namespace ferry::tcp {

class Splicer {
public:
    explicit Splicer(std::uint32_t local_ranks) noexcept : local_ranks_(local_ranks) {}

    /// How many of the bytes the socket has taken. Nothing if the memory cannot be spliced or the
    /// socket has failed, and a plain send must then be tried.
    std::optional<std::size_t> send(const Descriptor& socket, Bytes bytes, bool has_more) noexcept;

private:
    void open_pipe() noexcept;
    void discard(std::size_t size) noexcept;
    void close_pipe() noexcept { read_end_ = {}, write_end_ = {}, null_device_ = {}; }

    std::uint32_t local_ranks_;
    bool has_opened_ = false;  // It is tried once, by the first send.
    Descriptor read_end_;
    Descriptor write_end_;
    Descriptor null_device_;
};

}  // namespace ferry::tcp
