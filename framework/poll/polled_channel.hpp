// What an endpoint and a lane have in common: the poller drives their channel, whose callbacks they
// receive. Needs the worker's lock.
#pragma once

#include "framework/poll/poller.hpp"

namespace ferry::poll {

class PolledChannel : public Polled, protected Receiver, protected Waker {
public:
    PolledChannel(Poller& poller, const bool& takes_messages)
        : Receiver(takes_messages), poller_(poller) {
        poller.reserve_slot();
    }

    void wake() noexcept final { poller_.activate(*this); }
    void write_batch() noexcept final {
        if (channel_ != nullptr) channel_->write_batch();
    }
    void on_readable() noexcept final {
        if (channel_ != nullptr) channel_->on_readable();
    }
    [[nodiscard]] bool has_messages() const noexcept override {
        return channel_ != nullptr && channel_->has_messages();
    }
    [[nodiscard]] bool wants_polling() const noexcept final {
        return channel_ && channel_->wants_polling();
    }
    [[nodiscard]] int descriptor() const noexcept override {
        return channel_ != nullptr ? channel_->descriptor() : -1;
    }

protected:
    Poller& poller_;
    Channel* channel_ = nullptr;  // Owned by the derived class.
};

}  // namespace ferry::poll
