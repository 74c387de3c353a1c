// Starts ferry's own threads, so that they take no signals and wake promptly.
#pragma once

#include <functional>
#include <stdexcept>
#include <thread>

namespace ferry::progress {

/// Its text names the thread, the error and the limits that may be the cause.
class ThreadRefused : public std::runtime_error {
public:
    using runtime_error::runtime_error;
};

/// Starts a thread with every signal blocked, so that the application's handlers never run on it.
/// Throws ThreadRefused.
std::thread start_thread(const char* name, std::function<void()> body);

/// Lets the calling thread, which runs in short bursts, preempt a computing thread on its core.
void ask_for_prompt_wakeups() noexcept;

}  // namespace ferry::progress
