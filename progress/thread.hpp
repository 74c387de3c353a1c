// Starts ferry's own threads, so that they take no signals and wake promptly.
#pragma once

#include <functional>
#include <system_error>
#include <thread>

namespace ferry::progress {

class ThreadRefused : public std::system_error {
public:
    ThreadRefused(std::error_code error, const char* name) : system_error(error), name_(name) {}
    [[nodiscard]] const char* name() const noexcept { return name_; }

private:
    const char* name_;
};

/// Starts a thread with every signal blocked, so that the application's handlers never run on it.
/// Throws ThreadRefused.
std::thread start_thread(const char* name, std::function<void()> body);

/// Lets the calling thread, which runs in short bursts, preempt a computing thread on its core.
void ask_for_prompt_wakeups() noexcept;

}  // namespace ferry::progress
