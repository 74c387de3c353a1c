// An event queue. The provider's control operations are all synchronous, so it holds only what the
// caller has written to it. Any thread.
#pragma once

#include <deque>
#include <mutex>

#include "fabric.hpp"
#include "wait_object.hpp"

namespace ferry::libfabric {

class EventQueue final : public Object<EventQueue, fid_eq, FI_CLASS_EQ> {
public:
    EventQueue(Fabric& fabric, const fi_eq_attr& attributes);

    ssize_t write(std::uint32_t kind, Bytes body);
    ssize_t read(std::uint32_t& kind, std::span<std::byte> into, std::uint64_t flags,
                 int timeout_ms) noexcept;
    int try_wait() noexcept;
    int control(int command, void* argument) const noexcept {
        return wait_.control(command, argument);
    }

private:
    struct Event {
        std::uint32_t kind;
        std::vector<std::byte> body;
    };
    static constexpr bool is_threaded = true;

    Reference<Fabric> fabric_;
    WaitObject wait_;
    std::mutex mutex_;
    std::deque<Event> events_;
};

}  // namespace ferry::libfabric
