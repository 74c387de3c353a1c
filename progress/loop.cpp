#include "progress/loop.hpp"

#include <event2/event.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <ferry/component.hpp>

#include "progress/thread.hpp"

namespace ferry::progress {
namespace {

thread_local bool running_here = false;

event_base* make_base() {
    const Owner<event_config, event_config_free> config(event_config_new());
    if (!config) throw std::bad_alloc();
    // The default clock advances in steps of up to 10 ms, too coarse for a 1 ms tick.
    event_config_set_flag(config.get(), EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV |
                                            EVENT_BASE_FLAG_PRECISE_TIMER |
                                            EVENT_BASE_FLAG_NO_CACHE_TIME);
    event_base* base = event_base_new_with_config(config.get());
    if (base == nullptr) throw std::system_error(errno, std::generic_category(), "event loop");
    return base;
}

}  // namespace

Loop::Loop(std::function<void(const char*)> on_failure)
    : on_failure_(std::move(on_failure)), base_(make_base(), event_base_free) {}

void Loop::start(std::function<void()> prepare) {
    thread_ = start_thread("ferry-progress", [this, prepare = std::move(prepare)] {
        running_here = true;
        prepare();
        ask_for_prompt_wakeups();
        event_base_loop(base_.get(), EVLOOP_NO_EXIT_ON_EMPTY);
    });
}

bool Loop::is_running_here() noexcept {
    return running_here;
}

void Loop::stop() noexcept {
    event_base_loopbreak(base_.get());
}

void Loop::join() {
    if (thread_.joinable()) thread_.join();
}

Event::Event(Loop& loop, std::function<void()> callback)
    : loop_(loop),
      callback_(std::move(callback)),
      event_(event_new(loop.base_.get(), -1, 0, fire, this), event_free) {
    if (!event_) throw std::bad_alloc();
}

void Event::when_readable(int descriptor) noexcept {
    watch(descriptor, EV_READ);
}

void Event::when_writable(int descriptor) noexcept {
    watch(descriptor, EV_WRITE);
}

// If the kernel refuses to watch the descriptor, a timer polls it instead, so that the thread can
// still be told to stop.
void Event::watch(int descriptor, short what) noexcept {
    assign(descriptor, what);
    if (event_add(event_.get(), nullptr) == 0) return;
    loop_.on_failure_(std::strerror(errno));
    after(std::chrono::milliseconds(100));
}

void Event::after(std::chrono::nanoseconds delay) noexcept {
    const auto micros =
        std::max<std::int64_t>(std::chrono::ceil<std::chrono::microseconds>(delay).count(), 0);
    const timeval timeout{micros / 1'000'000, micros % 1'000'000};
    assign(-1, 0);
    event_add(event_.get(), &timeout);
}

void Event::cancel() noexcept {
    event_del(event_.get());
}

void Event::assign(int descriptor, short what) noexcept {
    cancel();
    event_assign(event_.get(), loop_.base_.get(), descriptor, what, fire, this);
}

void Event::fire(int /*descriptor*/, short /*what*/, void* self) noexcept {
    Loop& loop = static_cast<Event*>(self)->loop_;
    try {
        // The callback may destroy its event.
        const auto callback = static_cast<Event*>(self)->callback_;
        callback();
    } catch (const std::exception& error) {
        loop.on_failure_(error.what());
    }
}

}  // namespace ferry::progress
