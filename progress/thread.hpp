// Starts ferry's own threads, so that they take no signals and wake promptly.
#pragma once

#include <functional>
#include <thread>

namespace ferry::progress {

/// Starts a thread with every signal blocked, so that the application's handlers never run on it.
/// Throws std::runtime_error, which names the limits that may be the cause.
std::thread start_thread(const char* name, std::function<void()> body);

/// Lets the calling thread, which runs in short bursts, preempt a computing thread on its core.
void ask_for_prompt_wakeups() noexcept;

}  // namespace ferry::progress
