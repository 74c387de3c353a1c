#include "doorbell.hpp"

#include <sys/socket.h>

#include <algorithm>

namespace ferry::sm {
namespace {

constexpr char wake_up = 'b';
// Counted even when its descriptor is lost, so that later descriptors still match their packets.
constexpr char descriptor_follows = 'p';

}  // namespace

void Doorbell::notify(Reason reason) noexcept {
    theirs_.fetch_and(~reason);
    their_header_.ready_links.fetch_or(their_bit_);
    if ((their_header_.asleep.load() & reason) != 0 && their_header_.asleep.exchange(0) != 0)
        ring();
}

void Doorbell::ring() noexcept {
    // A lost wake-up would leave the peer asleep, so it is an error. Other failures are harmless: a
    // full socket already holds a wake-up, and drain_socket() detects a closed one.
    if (send(socket_.get(), &wake_up, 1, MSG_NOSIGNAL) < 0 && (errno == ENOMEM || errno == ENOBUFS))
        error_ = errno;
}

void Doorbell::drain_socket() noexcept {
    std::array<char, 64> bytes{};
    Received received = receive_some(socket_, std::as_writable_bytes(std::span(bytes)));
    if (received.error == std::errc::resource_unavailable_try_again) return;
    if (received.error == std::errc::too_many_files_open) {
        // A plain read drops the descriptor for which there is no room.
        received.error = {};
        recv(socket_.get(), bytes.data(), received.size, 0);
    }
    if (received.error) {
        error_ = received.error.value();
    } else if (received.size == 0) {
        error_ = ECONNRESET;
    }
    // A read ends at the byte that carries a descriptor.
    if (std::count(bytes.begin(), bytes.end(), descriptor_follows) == 0) return;
    try {
        passed_.push_back(std::move(received.passed));
    } catch (const std::bad_alloc&) {
        error_ = ENOMEM;
    }
}

bool Doorbell::send_descriptor(const Descriptor& descriptor) noexcept {
    return !send_whole(socket_, bytes_of(descriptor_follows), descriptor);
}

// The descriptor was sent before the RMA packet that announces it, so it is in the socket by now.
Descriptor Doorbell::receive_descriptor() noexcept {
    for (char waiting = 0;
         passed_.empty() && !has_hung_up() && recv(socket_.get(), &waiting, 1, MSG_PEEK) > 0;)
        drain_socket();
    if (passed_.empty()) return {};
    Descriptor oldest = std::move(passed_.front());
    passed_.erase(passed_.begin());
    return oldest;
}

}  // namespace ferry::sm
