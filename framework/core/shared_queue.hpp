// A component's completions, as one more thing for the poller to poll or to sleep on.
#pragma once

#include "framework/core/poller.hpp"

namespace ferry::core {

class SharedQueue final : public Polled {
public:
    SharedQueue(Completions& completions, Poller& poller) : completions_(completions) {
        poller.make_room();
        poller.heat(*this);
    }

    bool poll() override { return completions_.poll(); }
    void flush(bool /*stranded*/) noexcept override {}
    Awaits arm() noexcept override {
        return completions_.arm() ? Awaits::readable : Awaits::nothing;
    }
    void notice() noexcept override { completions_.notice(); }
    bool audit() override { return false; }
    [[nodiscard]] bool has_session() const noexcept override { return false; }
    [[nodiscard]] bool polls_a_socket() const noexcept override { return false; }
    [[nodiscard]] bool has_messages() const noexcept override { return false; }
    [[nodiscard]] int descriptor() const noexcept override { return completions_.descriptor(); }

private:
    Completions& completions_;
};

}  // namespace ferry::core
