// C++ owners over the C API. Set-up throws ferry::Error; the data path returns statuses.
// ferry.h has the contract of each call, and the rules on threads.
#pragma once

#include <ferry/ferry.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ferry {

using Status = ferry_status;
using Key = ferry_key;
using Update = ferry_update;
using Tag = std::uint8_t;
using Bytes = std::span<const std::byte>;

inline constexpr std::size_t max_message = FERRY_MAX_MESSAGE;
inline constexpr std::chrono::milliseconds forever{-1};

/// The bytes of one trivially copyable object, such as a message header.
template <typename T>
Bytes bytes_of(const T& object) noexcept {
    static_assert(std::is_trivially_copyable_v<T>);
    return std::as_bytes(std::span(&object, 1));
}

class Error : public std::runtime_error {
public:
    explicit Error(Status status) : runtime_error(ferry_status_text(status)), status_(status) {}
    [[nodiscard]] Status status() const noexcept { return status_; }

private:
    Status status_;
};

/// Throws if the status is an error, and otherwise hands it back.
inline Status check(Status status) {
    if (status < 0) throw Error(status);
    return status;
}

/// A request that remembers how its operation ended. It must outlive the operation.
class Request {
public:
    Request() = default;
    Request(const Request&) = delete;
    Request& operator=(const Request&) = delete;
    ~Request() = default;

    /// FERRY_POSTED while the operation is under way, and then its result.
    [[nodiscard]] Status status() const noexcept { return status_.load(std::memory_order_acquire); }
    [[nodiscard]] bool finished() const noexcept { return status() != FERRY_POSTED; }

private:
    friend class Endpoint;
    friend class Matcher;

    template <typename Start>
    Status start(Start operation) noexcept {
        status_.store(FERRY_POSTED, std::memory_order_relaxed);
        const Status status = operation(&request_);
        if (status != FERRY_POSTED) finish(&request_, status);
        return status;
    }
    static void finish(ferry_request* request, Status status) noexcept {
        static_cast<Request*>(request->user)->status_.store(status, std::memory_order_release);
    }

    ferry_request request_{finish, this, {}};
    std::atomic<Status> status_{FERRY_DONE};  // The release in finish() pairs with status().
};

/// A handle to a peer, valid as long as its context.
class Endpoint {
public:
    explicit Endpoint(ferry_endpoint* handle) noexcept : handle_(handle) {}

    Status send(Tag tag, Bytes header, Bytes payload = {}) noexcept {
        return send(tag, header, payload, nullptr);
    }
    Status send(Tag tag, Bytes header, Bytes payload, Request& request) noexcept {
        return request.start([&](ferry_request* raw) { return send(tag, header, payload, raw); });
    }
    /// `pack(std::span<std::byte>)` fills the transport's buffer and returns the size that it used.
    template <typename Pack>
    Status send_packed(Tag tag, std::size_t size, Pack pack) noexcept {
        const auto call = [](void* user, void* buffer, std::size_t room) noexcept -> std::size_t {
            return (*static_cast<Pack*>(user))(std::span(static_cast<std::byte*>(buffer), room));
        };
        return ferry_send_packed(handle_, tag, size, call, &pack);
    }

    Status put(Bytes from, const Key& key, std::uint64_t offset, Request& request) noexcept {
        return request.start([&](ferry_request* raw) {
            return ferry_put(handle_, from.data(), from.size(), &key, offset, raw);
        });
    }
    Status get(std::span<std::byte> into, const Key& key, std::uint64_t offset,
               Request& request) noexcept {
        return request.start([&](ferry_request* raw) {
            return ferry_get(handle_, into.data(), into.size(), &key, offset, raw);
        });
    }
    Status atomic(const Update& update, void* before, const Key& key, std::uint64_t offset,
                  Request& request) noexcept {
        return request.start([&](ferry_request* raw) {
            return ferry_atomic(handle_, &update, before, &key, offset, raw);
        });
    }
    Status flush(Request& request) noexcept {
        return request.start([&](ferry_request* raw) { return ferry_flush(handle_, raw); });
    }
    Status ping(Request& request) noexcept {
        return request.start([&](ferry_request* raw) { return ferry_ping(handle_, raw); });
    }

    Status connect() noexcept { return ferry_connect(handle_); }
    void abandon() noexcept { ferry_abandon(handle_); }

    [[nodiscard]] std::string_view job() const noexcept { return ferry_endpoint_job(handle_); }
    [[nodiscard]] std::uint32_t rank() const noexcept { return ferry_endpoint_rank(handle_); }
    [[nodiscard]] ferry_counters counters() const noexcept {
        ferry_counters counters;
        ferry_endpoint_counters(handle_, &counters);
        return counters;
    }
    [[nodiscard]] ferry_endpoint* handle() const noexcept { return handle_; }
    bool operator==(const Endpoint&) const = default;

private:
    Status send(Tag tag, Bytes header, Bytes payload, ferry_request* request) noexcept {
        return ferry_send(handle_, tag, header.data(), header.size(), payload.data(),
                          payload.size(), request);
    }

    ferry_endpoint* handle_;
};

inline Key numbered_key(std::uint64_t number) noexcept {
    Key key;
    ferry_numbered_key(number, &key);
    return key;
}

/// Owns a region, and must be gone before its context closes.
class Region {
public:
    Region() = default;
    Region(ferry_region* handle, std::size_t size) noexcept : handle_(handle), size_(size) {}

    [[nodiscard]] std::span<std::byte> bytes() const noexcept {
        return {static_cast<std::byte*>(ferry_region_base(handle_.get())), size_};
    }
    [[nodiscard]] Key key() const noexcept {
        Key key;
        ferry_region_key(handle_.get(), &key);
        return key;
    }
    Status set_number(std::uint64_t number) noexcept {
        return ferry_number_region(handle_.get(), number);
    }
    void release() noexcept { handle_.reset(); }

private:
    struct Release {
        void operator()(ferry_region* region) const noexcept { ferry_release(region); }
    };

    std::unique_ptr<ferry_region, Release> handle_;
    std::size_t size_ = 0;
};

struct Setting {
    std::string name;
    std::string value;
    std::string origin{};
};

struct Options {
    std::vector<Setting> settings{};
    bool thread_safe = false;
    bool shares_launcher = false;
    const ferry_modex* modex = nullptr;
    void (*log)(void* user, const char* text) = nullptr;
    void* log_user = nullptr;
    bool in_open_mpi = false;
    const char* open_mpi_sysconfdir = nullptr;
    const char* open_mpi_pkgdatadir = nullptr;
    bool no_modex = false;
    std::uint32_t rank = 0;
    std::uint32_t size = 0;
    std::uint32_t local_size = 0;

    /// Calls `use` with the C form of these options.
    template <typename Use>
    [[nodiscard]] Status lend(Use use) const {
        std::vector<ferry_setting> raw;
        raw.reserve(settings.size());
        for (const auto& [name, value, origin] : settings) {
            raw.push_back({name.c_str(), value.c_str(), origin.empty() ? nullptr : origin.c_str()});
        }
        const std::uint32_t flags =
            (thread_safe ? FERRY_THREAD_SAFE : 0) | (shares_launcher ? FERRY_SHARES_LAUNCHER : 0) |
            (in_open_mpi ? FERRY_IN_OPEN_MPI : 0) | (no_modex ? FERRY_NO_MODEX : 0);
        return use(ferry_options{sizeof(ferry_options), flags, raw.data(), raw.size(), modex, log,
                                 log_user, open_mpi_sysconfdir, open_mpi_pkgdatadir, rank, size,
                                 local_size, 0});
    }
};

/// Owns a context and the handlers set on it. Handlers must not throw.
class Context {
public:
    explicit Context(const Options& options = {}) {
        ferry_context* opened = nullptr;
        check(options.lend([&](const ferry_options& raw) { return ferry_open(&raw, &opened); }));
        handle_.reset(opened);
    }

    /// Closes now, to learn the result. The destructor closes otherwise.
    Status close() noexcept { return ferry_close(handle_.release()); }

    [[nodiscard]] std::string_view job() const noexcept { return ferry_job(handle()); }
    [[nodiscard]] std::uint32_t rank() const noexcept { return ferry_rank(handle()); }
    [[nodiscard]] std::uint32_t size() const noexcept { return ferry_size(handle()); }
    [[nodiscard]] ferry_context* handle() const noexcept { return handle_.get(); }

    /// Empty if there is no such parameter.
    [[nodiscard]] std::string_view parameter(const char* name) const noexcept {
        const char* value = ferry_parameter(handle(), name);
        return value == nullptr ? "" : value;
    }

    [[nodiscard]] std::size_t eager_limit() const noexcept { return ferry_eager_limit(handle()); }

    void add_job(const std::string& job, std::uint32_t size) {
        check(ferry_add_job(handle(), job.c_str(), size));
    }
    Endpoint endpoint(std::uint32_t rank, const char* job = nullptr) {
        ferry_endpoint* found = nullptr;
        check(ferry_get_endpoint(handle(), job, rank, &found));
        return Endpoint(found);
    }
    [[nodiscard]] ferry_address address() const {
        ferry_address own{};
        check(ferry_get_address(handle(), &own));
        return own;
    }
    Endpoint endpoint_at(const ferry_address& address) {
        ferry_endpoint* found = nullptr;
        check(ferry_get_endpoint_at(handle(), &address, &found));
        return Endpoint(found);
    }

    Region expose(std::span<std::byte> memory, unsigned access = FERRY_READ | FERRY_WRITE) {
        ferry_region* region = nullptr;
        check(ferry_register(handle(), memory.data(), memory.size(), access, &region));
        return {region, memory.size()};
    }
    Region allocate(std::size_t size) {
        ferry_region* region = nullptr;
        check(ferry_allocate(handle(), size, &region));
        return {region, size};
    }

    /// `handler(Endpoint source, Bytes message)` runs for each message with this tag.
    template <typename Handler>
    void on_message(Tag tag, Handler handler) {
        const auto call = [](void* user, const ferry_message* message) noexcept {
            const Bytes bytes(static_cast<const std::byte*>(message->data), message->size);
            (*static_cast<Handler*>(user))(Endpoint(message->source), bytes);
        };
        ferry_set_handler(handle(), tag, call, keep(std::move(handler)));
    }
    /// `handler(Endpoint peer, Status, std::string_view why)` runs for each endpoint that ends.
    template <typename Handler>
    void on_end(Handler handler) {
        const auto call = [](void* user, ferry_endpoint* peer, Status status,
                             const char* why) noexcept {
            (*static_cast<Handler*>(user))(Endpoint(peer), status, std::string_view(why));
        };
        ferry_set_end_handler(handle(), call, keep(std::move(handler)));
    }

    unsigned progress() noexcept { return ferry_progress(handle()); }
    unsigned poll() noexcept { return ferry_poll(handle()); }
    Status wait(std::chrono::milliseconds timeout = forever) noexcept {
        return ferry_wait(handle(), nullptr, nullptr, static_cast<int>(timeout.count()));
    }
    template <typename Ready>
    Status wait_until(Ready ready, std::chrono::milliseconds timeout = forever) noexcept {
        const auto ask = [](void* user) noexcept -> int { return (*static_cast<Ready*>(user))(); };
        return ferry_wait(handle(), ask, &ready, static_cast<int>(timeout.count()));
    }
    /// Waits for the request's operation, and returns its result.
    Status finish(const Request& request) noexcept {
        if (!request.finished()) wait_until([&] { return request.finished(); });
        return request.status();
    }
    /// Sends, making progress for as long as the answer is FERRY_AGAIN. Not for use in a handler.
    Status send(Endpoint to, Tag tag, Bytes header, Bytes payload = {}) noexcept {
        Status status = FERRY_AGAIN;
        const auto sent = [&] { return (status = to.send(tag, header, payload)) != FERRY_AGAIN; };
        if (!sent()) wait_until(sent);
        return status;
    }

private:
    struct Close {
        void operator()(ferry_context* context) const noexcept { ferry_close(context); }
    };

    // A replaced handler is kept too, since it may be the one that is running.
    template <typename Handler>
    void* keep(Handler handler) {
        return handlers_.emplace_back(std::make_shared<Handler>(std::move(handler))).get();
    }

    std::vector<std::shared_ptr<void>> handlers_;
    std::unique_ptr<ferry_context, Close> handle_;
};

}  // namespace ferry
