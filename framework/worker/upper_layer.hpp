// What a protocol above messages, such as tag matching, keeps for one peer. The endpoint owns it,
// and tells it when there may be room to send and when the peer has ended. Needs the worker's lock.
#pragma once

#include <ferry/component.hpp>

namespace ferry::worker {

/// Why a layer has not sent all that it has. The later values need more attention.
enum class SendBlock : std::uint8_t { none, until_room, until_callbacks_may_run };

/// An endpoint holds its layers in an array, which spares each message a dependent load.
inline constexpr std::size_t max_upper_layers = 4;

class UpperLayer : public Interface {
public:
    /// Sends what it can with Endpoint::try_send(), and returns what is left.
    virtual SendBlock send_pending() noexcept = 0;
    /// The peer's last message has been delivered, and no link uses any buffer.
    virtual void on_end(Status status) noexcept = 0;
};

}  // namespace ferry::worker
