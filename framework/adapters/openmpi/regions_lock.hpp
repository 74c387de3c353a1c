// Resolves a deadlock in osc/rdma of Open MPI 4.1.1 to 4.1.4. To find memory in a remote dynamic
// window, it locks the window's table of regions exclusively, reads the table's count, and if its
// copy is stale takes the same lock again, shared. The exclusive lock already protects that read,
// so the shared lock is granted and released here, without being sent.
//
// All of that happens within one MPI call, so each thread has its own state.
#pragma once

#include <cstdint>

#include "opal.hpp"

namespace ferry::openmpi {

class RegionsLock {
public:
    static constexpr bool is_needed = OPAL_MAJOR_VERSION < 5;

    static RegionsLock& of_this_thread() noexcept {
        thread_local RegionsLock lock;
        return lock;
    }

    void note_compare_and_swap(const void* peer, std::uint64_t address, std::uint64_t compare,
                               std::uint64_t value) noexcept {
        state_ = compare == 0 && value == exclusive ? State::any_lock_taken : State::free;
        peer_ = peer;
        address_ = address;
    }

    /// A program can issue the same operations on its own words. But a program's get has a request
    /// as its callback's context, where osc/rdma's own blocking read has a flag on the stack.
    void note_get(const void* peer, std::uint64_t address, std::size_t size,
                  const void* context) noexcept {
        if (state_ == State::any_lock_taken && peer == peer_ &&
            address == address_ + count_offset && size == sizeof(std::uint64_t) &&
            is_in_calling_frame(context)) {
            state_ = State::regions_lock_held;
        }
    }

    /// Whether this addition takes or releases the shared lock, and so must not be sent.
    bool absorbs_addition(const void* peer, std::uint64_t address, std::uint64_t operand) noexcept {
        if (state_ == State::free || peer != peer_ || address != address_) return false;
        if (operand == exclusive) state_ = State::free;
        return state_ == State::regions_lock_held;
    }

private:
    enum class State { free, any_lock_taken, regions_lock_held };

    static constexpr std::uint64_t exclusive = std::uint64_t{1} << 63;
    // From regions_lock to region_count, in ompi_osc_rdma_state_t.
    static constexpr std::uint64_t count_offset = 16;

    static bool is_in_calling_frame(const void* address) noexcept {
        constexpr std::uintptr_t frames = 2048;  // Room for osc/rdma's frame and the plugin's.
        return reinterpret_cast<std::uintptr_t>(address) -
                   reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) <
               frames;
    }

    State state_ = State::free;
    const void* peer_ = nullptr;
    std::uint64_t address_ = 0;
};

}  // namespace ferry::openmpi
