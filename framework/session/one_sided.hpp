// One-sided operations with one peer, in both roles, over any channel's transfer lane.
#pragma once

#include "framework/session/frames.hpp"
#include "framework/session/target.hpp"

namespace ferry::session {

struct OneSided {
    OneSided(core::Dispatcher& dispatcher, core::Regions& regions, ferry_endpoint* peer) noexcept
        : origin(dispatcher), target(regions, peer) {}

    [[nodiscard]] bool has_output() const noexcept {
        return origin.has_output() || target.has_output();
    }

    std::byte* place(Bytes note, std::size_t size) noexcept {
        return note.size() == sizeof(Order) ? target.place(read_as<Order>(note), size)
                                            : origin.place(size);
    }
    /// False if the peer has broken the protocol.
    bool take(Bytes note, bool intact, Transfers& lane) noexcept {
        if (note.size() == sizeof(Order)) return target.take(read_as<Order>(note), intact);
        return note.size() == sizeof(Reply) && origin.take(read_as<Reply>(note), intact, lane);
    }
    /// Orders and replies take turns, so that a stream of either cannot hold the other up.
    void send(Outlet& outlet) noexcept {
        const auto send_one = [&](bool order) {
            return order ? origin.send_one(outlet) : target.send_one(outlet);
        };
        while (true) {
            if (send_one(order_is_next)) {
                order_is_next = !order_is_next;
            } else if (!send_one(!order_is_next)) {
                return;
            }
        }
    }

    Origin origin;
    Target target;
    bool order_is_next = false;
};

}  // namespace ferry::session
