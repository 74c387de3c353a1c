// Posts notes to a link, and remembers what came of it.
#pragma once

#include <ferry/component.hpp>

namespace ferry::session {

struct Outlet {
    bool post(Bytes note, Bytes payload, Transfers::Lender lender = nullptr) noexcept {
        const Sent result = link.post(note, payload, lender);
        batched |= result == Sent::batched;
        posted |= result != Sent::no_room;
        return result != Sent::no_room;
    }

    Transfers& link;
    bool posted = false;
    bool batched = false;
};

}  // namespace ferry::session
