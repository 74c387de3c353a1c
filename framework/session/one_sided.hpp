// One-sided operations with one peer, in both roles, over any channel's transfers.
#pragma once

#include "framework/session/frames.hpp"
#include "framework/session/mover.hpp"
#include "framework/session/target.hpp"

namespace ferry::session {

/// What is under way on one link: this rank's orders, and the peer's.
struct Traffic {
    Traffic(Origin& shared, core::Regions& regions, ferry_endpoint* peer) noexcept
        : origin(shared), target(regions, peer) {}

    std::byte* place(Bytes note, std::size_t size, std::size_t ahead) noexcept {
        if (note.size() == sizeof(Order)) return target.place(read_as<Order>(note), size);
        return note.size() == sizeof(Reply) ? Origin::place(ledger, size, ahead) : nullptr;
    }
    /// False if the peer has broken the protocol.
    bool take(Bytes note, bool intact, Transfers& link) noexcept {
        if (note.size() == sizeof(Order)) {
            link.expect();
            return target.take(read_as<Order>(note), intact);
        }
        return note.size() == sizeof(Reply) &&
               origin.take(ledger, read_as<Reply>(note), intact, link);
    }

    Origin& origin;
    Ledger ledger;
    Target target;
};

struct OneSided {
    OneSided(core::Dispatcher& dispatcher, core::Regions& regions, ferry_endpoint* peer) noexcept
        : origin(dispatcher), main(origin, regions, peer) {}

    [[nodiscard]] bool has_output() const noexcept {
        return origin.has_output() || main.target.has_output() || (mover && !mover->is_idle());
    }

    /// The peer has ended, and so have its lanes.
    void fail(Status status) noexcept {
        while (!main.ledger.chunks.empty()) origin.conclude(main.ledger.chunks.pop(), status);
        if (mover) mover->fail(status);
        origin.fail_waiting(status);
    }

    /// Orders and replies take turns, so that a stream of either cannot hold the other up.
    /// `order(operation)` orders the operation's next chunk, if it can.
    template <typename Orderer>
    void send(Outlet& outlet, Orderer order) noexcept {
        const auto send_one = [&](bool is_order) {
            if (!is_order) return main.target.send_one(outlet);
            const core::Operation* operation = origin.next();
            return operation != nullptr && order(*operation);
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
    Traffic main;                  ///< On the channel itself, as against its lanes.
    std::unique_ptr<Mover> mover;  ///< Made when it is first needed.
    bool order_is_next = false;
};

}  // namespace ferry::session
