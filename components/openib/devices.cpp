#include "devices.hpp"

#include <sys/epoll.h>

#include <algorithm>

namespace ferry::openib {
namespace {

// After a failure, connects that have waited this long fail untried. Otherwise a fabric on which
// nothing resolves would cost a second for each peer in turn, before any could move to tcp. A
// shorter time would let a few bad peers cost the good ones a reconnect.
constexpr std::chrono::seconds longest_wait_behind_failures{2};
// With fewer, a rank's neighbours would keep closing each other's links, and tcp would be faster.
constexpr std::size_t min_queue_pairs = 8;

Descriptor new_epoll() {
    Descriptor epoll = Descriptor::open([] { return epoll_create1(EPOLL_CLOEXEC); });
    if (!epoll) throw std::system_error(last_error(), "epoll_create1");
    return epoll;
}

bool change(const Descriptor& epoll, int operation, int member) noexcept {
    epoll_event readable{EPOLLIN, {}};
    return epoll_ctl(epoll.get(), operation, member, &readable) == 0;
}

// A host's ranks share its adapters evenly.
std::size_t queue_pair_limit(const FoundPorts& found, const Values& values,
                             const Machine& machine) {
    if (const std::int64_t set = values.integer("btl_openib_max_queue_pairs"))
        return std::size_t(set);
    int limit = INT_MAX;
    for (const Port& port : found.ports) limit = std::min(limit, port.limits.max_qp);
    return std::max(std::size_t(limit) / std::max(machine.local_ranks(), 1U), min_queue_pairs);
}

}  // namespace

// Another port is tried only for a fault that might be this one's own.
Devices::Devices(FoundPorts& found, const Values& values, const Machine& machine)
    : max_queue_pairs_(queue_pair_limit(found, values, machine)),
      registrations_(std::size_t(values.integer("btl_openib_registration_cache_size"))),
      events_(new_epoll()),
      completions_(new_epoll()) {
    for (Port& port : found.ports) {
        const std::string name = port.name();
        try {
            add(port, machine);
        } catch (const std::system_error& error) {
            found.add_fault(name, error.what());
            if (error.code() == std::errc::not_enough_memory ||
                error.code() == std::errc::operation_not_permitted)
                break;
        }
    }
    polled_.reserve(devices_.size());
    if (!devices_.empty()) connect_threads_.emplace("ferry-openib", 2);
}

// The first port's queues are made at once, so that a limit on locked memory shows at the start.
void Devices::add(Port& port, const Machine& machine) {
    PortRecord record = port.record;
    const Adapter adapter = Adapter::of(port.limits);
    auto device = std::make_unique<Device>(port, machine);
    if (devices_.empty()) device->open_queues();
    if (!change(events_, EPOLL_CTL_ADD, device->event_descriptor()))
        throw std::system_error(last_error(), "epoll_ctl");
    record.flush_rkey = device->flush_rkey();
    records_.push_back(record);
    registrations_.add_port(device->domain(), adapter);
    devices_.push_back(std::move(device));
}

void Devices::take_events() noexcept {
    for (const auto& device : devices_) {
        device->take_events();
        if (device->has_failed()) change(events_, EPOLL_CTL_DEL, device->event_descriptor());
    }
}

bool Devices::lower_limit() noexcept {
    if (links().in_use < min_queue_pairs) return false;
    max_queue_pairs_ = links().in_use;
    return true;
}

void Devices::connect(const std::shared_ptr<Connection>& connection, const Path& path) noexcept
    try {
    connect_threads_->run([this, weak = std::weak_ptr(connection), path, queued = Clock::now()] {
        const std::shared_ptr<Connection> wanted = weak.lock();
        if (!wanted) return;
        if (queued + longest_wait_behind_failures <
            last_failed_connect_.load(std::memory_order_relaxed)) {
            wanted->hang_up();
        } else if (!wanted->connect(path)) {
            last_failed_connect_.store(Clock::now(), std::memory_order_relaxed);
        }
    });
} catch (const std::bad_alloc&) {
    connection->hang_up();
}

bool Devices::start_polling(Device& device) noexcept {
    if (std::ranges::count(polled_, &device) > 0) return true;
    if (!change(completions_, EPOLL_CTL_ADD, device.descriptor())) return false;
    polled_.push_back(&device);
    return true;
}

bool Devices::poll() noexcept {
    registrations_.cache().collect();
    bool has_work = false;
    for (Device* device : polled_) has_work |= device->poll();
    return has_work;
}

bool Devices::arm(bool /*wants_messages*/) noexcept {
    return std::ranges::all_of(polled_, &Device::arm);
}

bool Devices::on_readable() noexcept {
    for (Device* device : polled_) {
        device->on_readable();
        if (device->has_failed()) change(completions_, EPOLL_CTL_DEL, device->descriptor());
    }
    return true;
}

}  // namespace ferry::openib
