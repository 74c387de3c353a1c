// RAII owners of libibverbs' objects, and helpers for its errors.
#pragma once

#include <fcntl.h>
#include <fmt/format.h>
#include <infiniband/verbs.h>
#include <sys/resource.h>

#include <ferry/component.hpp>

namespace ferry::openib {

using DeviceContext = Owner<ibv_context, ibv_close_device>;
using MemoryRegion = Owner<ibv_mr, ibv_dereg_mr>;

/// For memory whose bytes are read only after a completion. A driver that lacks it ignores it.
inline constexpr unsigned relaxed_ordering = IBV_ACCESS_RELAXED_ORDERING;

inline std::size_t lockable_bytes() noexcept {
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return limit.rlim_cur;
}

/// Whether ulimit -l is so low that the buffers and queues must leave room for peers and regions.
inline bool is_locked_memory_scarce() noexcept {
    return lockable_bytes() < std::size_t{64} << 20;
}

/// What to call a registration of ferry's own, if it fails.
inline std::string pinning_call(std::size_t bytes) {
    if (!is_locked_memory_scarce()) return "ibv_reg_mr";
    return fmt::format("{} KiB cannot be locked, with ulimit -l at {}", (bytes + 1023) / 1024,
                       lockable_bytes() / 1024);
}

/// Why a verb has just failed. Never success, though a provider may leave errno alone, as bnxt_re
/// does. So errno must be zeroed before the call.
inline std::error_code verb_error() noexcept {
    return {errno != 0 ? errno : EIO, std::generic_category()};
}

/// For a verb that returns an errno value, which some providers negate, or replace with -1.
inline std::error_code verb_error(int result) noexcept {
    return {result == -1 ? EIO : std::abs(result), std::generic_category()};
}

/// Returns the object that `verb()` creates. If that is null, throws an error that names the call.
template <typename Verb>
auto* create_or_throw(const char* call, Verb verb) {
    errno = 0;
    auto* object = verb();
    if (object != nullptr) return object;
    const std::error_code error = verb_error();
    throw std::system_error(error, call);
}

/// A descriptor that libibverbs owns. This makes it non-blocking, and closes it in a fork's child.
class VerbsDescriptor {
public:
    explicit VerbsDescriptor(int number) noexcept
        : descriptor_(Descriptor::open([number] { return number; })) {
        fcntl(number, F_SETFL, O_NONBLOCK);
    }
    ~VerbsDescriptor() { descriptor_.disown(); }

private:
    Descriptor descriptor_;
};

}  // namespace ferry::openib
