// How every other thread asks something of wire-up, on the progress thread.
#pragma once

#include "framework/core/events.hpp"
#include "framework/wireup/switchboard.hpp"
#include "progress/mailbox.hpp"

namespace ferry::core {

struct Errands {
    using Errand = std::function<void(wireup::Switchboard&, wireup::Time now)>;

    void post(Errand errand) {
        if (mailbox.post(std::move(errand))) bell.ring();
    }

    progress::Mailbox<Errand> mailbox;
    Bell bell;
};

}  // namespace ferry::core
