// The libevent loop of the progress thread, and its events. Before start() and after stop() they
// belong to the thread that made them; in between, to the loop's thread alone.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <thread>

struct event;
struct event_base;

namespace ferry::progress {

class Loop {
public:
    /// `on_failure` is called when a callback throws, or the kernel refuses to watch a descriptor.
    /// It must not throw. The loop continues.
    explicit Loop(std::function<void(const char* what)> on_failure);
    Loop(const Loop&) = delete;
    Loop& operator=(const Loop&) = delete;

    /// `prepare` runs first on the new thread.
    void start(std::function<void()> prepare);
    /// Whether the caller is on some loop's thread, and so must not wait.
    static bool is_running_here() noexcept;
    /// From a callback: makes the thread end.
    void stop() noexcept;
    /// From another thread: waits for it to end.
    void join();

private:
    friend class Event;

    std::function<void(const char*)> on_failure_;
    std::unique_ptr<event_base, void (*)(event_base*)> base_;
    std::thread thread_;
};

/// A callback that runs once each time it is scheduled. It may destroy its own event.
class Event {
public:
    Event(Loop& loop, std::function<void()> callback);
    Event(const Event&) = delete;
    Event& operator=(const Event&) = delete;

    // Each of these replaces whatever was scheduled before.
    void when_readable(int descriptor) noexcept;
    void when_writable(int descriptor) noexcept;
    void after(std::chrono::nanoseconds delay) noexcept;
    void cancel() noexcept;

private:
    static void fire(int descriptor, short what, void* self) noexcept;
    void watch(int descriptor, short what) noexcept;
    void assign(int descriptor, short what) noexcept;

    Loop& loop_;
    std::function<void()> callback_;
    std::unique_ptr<event, void (*)(event*)> event_;
};

}  // namespace ferry::progress
