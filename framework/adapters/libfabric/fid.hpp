// What all of the provider's objects share: libfabric's headers, its object model and its errors.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <ferry/component.hpp>
#include <ferry/tagged.hpp>

namespace ferry::libfabric {

/// Fills any slot of a function table, since libfabric calls them without checking for null.
struct Unsupported {
    template <typename Result, typename... Arguments>
    using Function = Result (*)(Arguments...);

    template <typename Result, typename... Arguments>
    constexpr operator Function<Result, Arguments...>() const noexcept {  // NOLINT(*-explicit-*)
        return [](Arguments...) -> Result { return -FI_ENOSYS; };
    }
};
inline constexpr Unsupported unsupported;

/// The positive libfabric error for one of ferry's, or 0 for success.
constexpr int error_for(Status status) noexcept {
    switch (status) {
        case FERRY_DONE:
        case FERRY_POSTED: return 0;
        case FERRY_AGAIN:
        case FERRY_NO_CREDIT: return FI_EAGAIN;
        case FERRY_TIMEOUT: return FI_ETIMEDOUT;
        case FERRY_TOO_LARGE: return FI_EMSGSIZE;
        case FERRY_NO_RESOURCES: return FI_ENOMEM;
        case FERRY_UNREACHABLE: return FI_EHOSTUNREACH;
        case FERRY_PEER_LOST: return FI_ECONNRESET;
        case FERRY_CLOSED: return FI_ESHUTDOWN;
        case FERRY_BAD_KEY: return FI_ENOKEY;
        case FERRY_OUT_OF_RANGE:
        case FERRY_DENIED: return FI_EACCES;
        case FERRY_BAD_BUFFER: return FI_EFAULT;
        case FERRY_TRUNCATED: return FI_ETRUNC;
        case FERRY_CANCELED: return FI_ECANCELED;
        default: return FI_EINVAL;
    }
}

[[noreturn]] inline void throw_unsupported() {
    throw std::system_error(make_error_code(std::errc::function_not_supported));
}

/// Returns the result of `call`, or the negative libfabric error for what it throws.
template <typename Call>
auto guarded(Call call) noexcept -> decltype(call()) try {
    return call();
} catch (const Error& error) {
    return -error_for(error.status());
} catch (const std::system_error& error) {
    return -error.code().value();
} catch (const std::exception&) {
    return -FI_ENOMEM;
}

/// Keeps an object from being closed, as libfabric demands of a parent or of what is bound.
template <typename Target>
class Reference {
public:
    Reference() = default;
    explicit Reference(Target& target) noexcept : target_(&target) { ++target_->references; }
    Reference(Reference&& other) noexcept : target_(std::exchange(other.target_, nullptr)) {}
    Reference& operator=(Reference other) noexcept {
        std::swap(target_, other.target_);
        return *this;
    }
    ~Reference() {
        if (target_ != nullptr) --target_->references;
    }

    explicit operator bool() const noexcept { return target_ != nullptr; }
    Target* operator->() const noexcept { return target_; }
    Target& operator*() const noexcept { return *target_; }

private:
    Target* target_ = nullptr;
};

/// The base of `Self`, which the caller knows by a `Handle` such as fid_ep, and closes by fi_close.
template <typename Self, typename Handle, std::size_t Class>
class Object : public Handle {
public:
    Object(const Object&) = delete;
    Object& operator=(const Object&) = delete;

    static Self& of(Handle* handle) noexcept { return *static_cast<Self*>(handle); }
    static Self& of(struct fid* handle) noexcept { return of(reinterpret_cast<Handle*>(handle)); }

    template <typename... Arguments>
    static int open(Handle** opened, void* context, Arguments&&... arguments) noexcept {
        return guarded([&] {
            *opened = std::make_unique<Self>(std::forward<Arguments>(arguments)...).release();
            (*opened)->fid.context = context;
            return 0;
        });
    }

    // `Self` hides these if it supports them.
    static int bind(struct fid& /*other*/, std::uint64_t /*flags*/) noexcept { return -FI_ENOSYS; }
    static int control(int /*command*/, void* /*argument*/) noexcept { return -FI_ENOSYS; }

    std::atomic<unsigned> references{0};

protected:
    Object() noexcept : Handle{} {
        static fi_ops functions{
            .size = sizeof(fi_ops),
            .close =
                [](struct fid* self) {
                    if (of(self).references > 0) return -FI_EBUSY;
                    delete &of(self);
                    return 0;
                },
            .bind =
                [](struct fid* self, struct fid* other, std::uint64_t flags) {
                    return guarded([&] { return of(self).bind(*other, flags); });
                },
            .control =
                [](struct fid* self, int command, void* argument) {
                    return guarded([&] { return of(self).control(command, argument); });
                },
            .ops_open = unsupported,
            .tostr = unsupported,
            .ops_set = unsupported};
        Handle::fid = {Class, nullptr, &functions};
    }
    ~Object() = default;
};

}  // namespace ferry::libfabric
