// A free list of reusable objects, so that a steady load allocates nothing.
#pragma once

#include <mutex>
#include <new>
#include <utility>

namespace ferry::adapters {

/// `T` has a member `T* next_free`. An object that is taken has whatever it last held.
template <typename T>
class Pool {
public:
    explicit Pool(bool shared) noexcept : shared_(shared) {}
    Pool(const Pool&) = delete;
    Pool& operator=(const Pool&) = delete;
    ~Pool() {
        while (free_ != nullptr) delete std::exchange(free_, free_->next_free);
    }

    /// Null if memory has run out.
    T* take() noexcept {
        const std::unique_lock lock = guard();
        return free_ == nullptr ? new (std::nothrow) T : std::exchange(free_, free_->next_free);
    }
    void give_back(T* object) noexcept {
        const std::unique_lock lock = guard();
        object->next_free = std::exchange(free_, object);
    }

private:
    std::unique_lock<std::mutex> guard() noexcept {
        return shared_ ? std::unique_lock(mutex_) : std::unique_lock<std::mutex>();
    }

    const bool shared_;
    std::mutex mutex_;
    T* free_ = nullptr;
};

}  // namespace ferry::adapters
