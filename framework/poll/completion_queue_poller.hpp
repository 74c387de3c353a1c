// A component's completions, as one more thing for the poller to poll or to sleep on.
#pragma once

#include "framework/poll/poller.hpp"

namespace ferry::poll {

class CompletionQueuePoller final : public Polled {
public:
    CompletionQueuePoller(CompletionQueue& completions, Poller& poller)
        : completions_(completions) {
        poller.make_room();
        poller.heat(*this);
    }

    bool poll() override { return completions_.poll(); }
    void flush(bool /*stranded*/) noexcept override {}
    WaitFor arm() noexcept override {
        return completions_.arm() ? WaitFor::readable : WaitFor::nothing;
    }
    void on_readable() noexcept override { completions_.on_readable(); }
    bool housekeeping() override { return false; }
    [[nodiscard]] bool has_session() const noexcept override { return false; }
    [[nodiscard]] bool polls_a_socket() const noexcept override { return false; }
    [[nodiscard]] bool has_messages() const noexcept override { return false; }
    [[nodiscard]] int descriptor() const noexcept override { return completions_.descriptor(); }

private:
    CompletionQueue& completions_;
};

}  // namespace ferry::poll
