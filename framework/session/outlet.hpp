// Posts notes to a link, and remembers what came of it.
#pragma once

#include <ferry/component.hpp>

namespace ferry::session {

struct Outlet {
    bool post(Bytes note, Bytes payload, Transfers::Lender lender = nullptr) noexcept {
        const Transfers::Posted result = link.post(note, payload, lender);
        batched |= result == Transfers::Posted::batched;
        posted |= result != Transfers::Posted::no_room;
        return result != Transfers::Posted::no_room;
    }

    Transfers& link;
    bool posted = false;
    bool batched = false;
};

}  // namespace ferry::session
