// Lets the poller poll, or sleep on, a component's completion queue. On the data path.
#pragma once

#include "framework/poll/poller.hpp"

namespace ferry::poll {

class CompletionQueuePoller final : public Polled {
public:
    CompletionQueuePoller(CompletionQueue& completions, Poller& poller)
        : completions_(completions) {
        poller.reserve_slot();
        poller.activate(*this);
    }

    bool poll() override { return completions_.poll(); }
    WaitFor arm() noexcept override {
        return completions_.arm() ? WaitFor::readable : WaitFor::nothing;
    }
    void on_readable() noexcept override { completions_.on_readable(); }
    [[nodiscard]] int descriptor() const noexcept override { return completions_.descriptor(); }

private:
    CompletionQueue& completions_;
};

}  // namespace ferry::poll
