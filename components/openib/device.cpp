#include "device.hpp"

#include <algorithm>

#include "queue_pair.hpp"

namespace ferry::openib {
namespace {

// After a failure, connects that have waited this long fail untried. Otherwise a fabric on which
// nothing resolves would cost a second for each peer in turn, before any could move to tcp. A
// shorter time would let a few bad peers cost the good ones a reconnect.
constexpr std::chrono::seconds longest_wait_behind_failures{2};

// At 64 bytes each. With fewer, a rank with thousands of busy peers would have to wait for room.
int completion_entries() noexcept {
    return is_locked_memory_scarce() ? 4095 : 16'383;
}

// Before Linux 5.13, a fork would leave the device with the child's copy of a pinned page.
// libibverbs can prevent that, unless the process has registered memory already.
bool prepare_for_fork() noexcept {
    return ibv_is_fork_initialized() != IBV_FORK_DISABLED || ibv_fork_init() == 0;
}

}  // namespace

// A registration lasts exactly as long as the user's region, so it can never be stale.
class Device::Region final : public MemoryRegistration {
public:
    Region(Device& device, MemoryRegion region, std::span<std::byte> memory, unsigned rights,
           std::uint64_t address)
        : MemoryRegistration(region->rkey),
          device_(device),
          region_(std::move(region)),
          memory_(memory),
          rights_(rights),
          address_(address),
          entry_(device.regions_.emplace(memory.data(), this)) {}
    ~Region() override { device_.regions_.erase(entry_); }

    [[nodiscard]] std::optional<ibv_sge> describe(std::span<std::byte> part,
                                                  bool writable) const noexcept {
        const auto offset = std::size_t(part.data() - memory_.data());
        if (offset + part.size() > memory_.size() || (writable && (rights_ & FERRY_WRITE) == 0))
            return std::nullopt;
        return ibv_sge{address_ + offset, std::uint32_t(part.size()), region_->lkey};
    }

private:
    Device& device_;
    MemoryRegion region_;
    std::span<std::byte> memory_;
    unsigned rights_;
    std::uint64_t address_;
    decltype(regions_)::iterator entry_;
};

Device::Device(Port& port, const Machine& machine)
    : pins_safely_(prepare_for_fork()),
      domain_(create_or_throw("ibv_alloc_pd", [&] { return ibv_alloc_pd(port.context.get()); })),
      channel_(create_or_throw("ibv_create_comp_channel",
                               [&] { return ibv_create_comp_channel(port.context.get()); })),
      queue_(create_or_throw(
          "ibv_create_cq",
          [&] {
              const int entries = std::min(completion_entries(), port.limits.max_cqe);
              return ibv_create_cq(port.context.get(), entries, nullptr, channel_.get(), 0);
          })),
      buffers_(domain_.get(), machine),
      descriptors_{VerbsDescriptor(port.context->cmd_fd), VerbsDescriptor(port.context->async_fd),
                   VerbsDescriptor(channel_->fd)} {
    port_ = std::move(port);
}

void Device::take_events() noexcept try {
    for (ibv_async_event event{}; ibv_get_async_event(port_.context.get(), &event) == 0;) {
        switch (event.event_type) {
            case IBV_EVENT_QP_FATAL:
            case IBV_EVENT_QP_REQ_ERR:
            case IBV_EVENT_QP_ACCESS_ERR:
                // Destroying the queue pair waits for this event to be acknowledged.
                static_cast<Connection*>(event.element.qp->qp_context)->hang_up();
                break;
            case IBV_EVENT_DEVICE_FATAL:
            case IBV_EVENT_CQ_ERR:
            case IBV_EVENT_SRQ_ERR: has_failed_.store(true, std::memory_order_relaxed); break;
            default: break;
        }
        ibv_ack_async_event(&event);
    }
    port_.refresh();  // Its state, LID or GIDs may have changed.
    if (has_failed()) port_.gids.clear();
} catch (const std::bad_alloc&) {
    port_.gids.clear();
}

std::uint32_t Device::make_queue_pair(Connection& connection, std::uint32_t depth,
                                      std::uint32_t& inline_size) {
    // No query gives the limit on inline data. Providers refuse more with any errno, or none.
    for (std::uint32_t wanted = inline_size;; wanted /= 2) {
        ibv_qp_init_attr attributes{
            .qp_context = &connection,
            .send_cq = queue_.get(),
            .recv_cq = queue_.get(),
            .srq = buffers_.receive_queue(),
            .cap = {.max_send_wr = depth, .max_send_sge = 1, .max_inline_data = wanted},
            .qp_type = IBV_QPT_RC};
        const auto create = [&] { return ibv_create_qp(domain_.get(), &attributes); };
        connection.qp.reset(wanted > 0 ? create() : create_or_throw("ibv_create_qp", create));
        if (!connection.qp) continue;
        inline_size = std::min(inline_size, attributes.cap.max_inline_data);
        return connection.qp->qp_num;
    }
}

void Device::connect(const std::shared_ptr<Connection>& connection, const Path& path) noexcept try {
    connect_threads_.run([this, weak = std::weak_ptr(connection), path, queued = Clock::now()] {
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

bool Device::add_queue_pair(std::uint32_t number, QueuePair& queue_pair) noexcept try {
    queue_pairs_[number] = &queue_pair;
    return true;
} catch (const std::bad_alloc&) {
    return false;
}

std::unique_ptr<MemoryRegistration> Device::register_memory(std::span<std::byte> memory,
                                                            unsigned rights,
                                                            std::uint64_t address) noexcept try {
    const unsigned access =
        ((rights & FERRY_READ) != 0 ? IBV_ACCESS_REMOTE_READ : 0) |
        ((rights & FERRY_WRITE) != 0 ? IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE : 0);
    if (!pins_safely_ || memory.empty()) return nullptr;
    MemoryRegion region(
        ibv_reg_mr_iova2(domain_.get(), memory.data(), memory.size(), address, access));
    return region ? std::make_unique<Region>(*this, std::move(region), memory, rights, address)
                  : nullptr;
} catch (const std::bad_alloc&) {
    return nullptr;
}

std::optional<ibv_sge> Device::pin(std::span<std::byte> memory, bool writable,
                                   MemoryRegion* temporary) noexcept {
    if (const auto after = regions_.upper_bound(memory.data()); after != regions_.begin()) {
        if (const auto sge = std::prev(after)->second->describe(memory, writable)) return sge;
    }
    if (temporary == nullptr || !pins_safely_) return std::nullopt;
    const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
    temporary->reset(ibv_reg_mr_iova2(domain_.get(), memory.data(), memory.size(), address,
                                      writable ? IBV_ACCESS_LOCAL_WRITE : 0));
    if (!*temporary) return std::nullopt;
    return ibv_sge{address, std::uint32_t(memory.size()), (*temporary)->lkey};
}

bool Device::poll() noexcept {
    std::array<ibv_wc, 32> room;  // Not zeroed: only what is filled in is used.
    const int count = ibv_poll_cq(queue_.get(), int(room.size()), room.data());
    for (const ibv_wc& completion : std::span(room).first(std::size_t(std::max(count, 0)))) {
        // The opcode of a failed completion is undefined, so wr_id tells which kind it is.
        const bool is_receive = completion.wr_id < Buffers::for_receiving;
        const auto index = Buffers::Index(completion.wr_id);
        if (is_receive) buffers_.mark_filled(index);
        const auto found = queue_pairs_.find(completion.qp_num);
        if (found != queue_pairs_.end()) {
            is_receive ? found->second->received(completion) : found->second->sent(completion);
        } else if (is_receive) {
            buffers_.repost(index);
        }
    }
    return count > 0;
}

bool Device::arm(bool /*wants_messages*/) noexcept {
    ibv_req_notify_cq(queue_.get(), 0);
    return !poll();
}

bool Device::on_readable() noexcept {
    ibv_cq* queue = nullptr;
    void* unused = nullptr;
    while (ibv_get_cq_event(channel_.get(), &queue, &unused) == 0) ibv_ack_cq_events(queue, 1);
    return !has_failed();
}

}  // namespace ferry::openib
