#include "event_queue.hpp"

#include "completion_queue.hpp"

namespace ferry::libfabric {
namespace {

ssize_t read_event(fid_eq* queue, std::uint32_t* kind, void* into, std::size_t size, int timeout_ms,
                   std::uint64_t flags) noexcept {
    return EventQueue::of(queue).read(*kind, {static_cast<std::byte*>(into), size}, flags,
                                      timeout_ms);
}

fi_ops_eq event_queue_functions{
    .size = sizeof(fi_ops_eq),
    .read = [](fid_eq* queue, std::uint32_t* kind, void* into, std::size_t size,
               std::uint64_t flags) { return read_event(queue, kind, into, size, 0, flags); },
    .readerr = [](fid_eq* /*queue*/, fi_eq_err_entry* /*into*/,
                  std::uint64_t /*flags*/) -> ssize_t { return -FI_EAGAIN; },
    .write =
        [](fid_eq* queue, std::uint32_t kind, const void* body, std::size_t size,
           std::uint64_t /*flags*/) {
            const Bytes bytes(static_cast<const std::byte*>(body), size);
            return guarded([&] { return EventQueue::of(queue).write(kind, bytes); });
        },
    .sread = read_event,
    .strerror = [](fid_eq* /*queue*/, int status, const void* /*data*/, char* text,
                   std::size_t size) { return describe_error(status, text, size); }};

}  // namespace

EventQueue::EventQueue(Fabric& fabric, const fi_eq_attr& attributes)
    : fabric_(fabric), wait_(attributes.wait_obj, is_threaded) {
    ops = &event_queue_functions;
}

ssize_t EventQueue::write(std::uint32_t kind, Bytes body) {
    const std::lock_guard lock(mutex_);
    events_.push_back({kind, {body.begin(), body.end()}});
    wait_.wake();
    return std::ssize(body);
}

ssize_t EventQueue::read(std::uint32_t& kind, std::span<std::byte> into, std::uint64_t flags,
                         int timeout_ms) noexcept {
    ssize_t result = -FI_EAGAIN;
    const auto take = [&] {
        const std::lock_guard lock(mutex_);
        if (events_.empty()) return false;
        const Event& event = events_.front();
        result = event.body.size() > into.size() ? -FI_ETOOSMALL : std::ssize(event.body);
        if (result < 0) return true;
        kind = event.kind;
        std::ranges::copy(event.body, into.begin());
        if ((flags & FI_PEEK) == 0) events_.pop_front();
        return true;
    };
    wait_.wait_until(take, timeout_ms);
    return result;
}

int EventQueue::try_wait() noexcept {
    wait_.arm();
    const std::lock_guard lock(mutex_);
    return events_.empty() ? 0 : -FI_EAGAIN;
}

}  // namespace ferry::libfabric
