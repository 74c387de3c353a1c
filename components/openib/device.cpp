#include "device.hpp"

#include <poll.h>

#include <algorithm>

#include "queue_pair.hpp"

namespace ferry::openib {
namespace {

// An adapter takes microseconds, and the worker's lock is held meanwhile.
constexpr int last_receive_timeout_ms = 20;

// At 64 bytes each. With fewer, a rank with thousands of busy peers would have to wait for room.
int completion_entries() noexcept {
    return is_locked_memory_scarce() ? 4095 : 16'383;
}

MemoryRegion make_flush_target(ibv_pd* domain, SharedMemory& page) {
    Descriptor unshared;
    if (const auto error = page.create(sizeof(std::uint64_t), unshared))
        throw std::system_error(error, "mmap");
    return MemoryRegion(create_or_throw(pinning_call(page.bytes().size()).c_str(), [&] {
        return ibv_reg_mr_iova2(domain, page.bytes().data(), page.bytes().size(), 0,
                                IBV_ACCESS_REMOTE_READ);
    }));
}

}  // namespace

Device::Queues::Queues(const Port& port, ibv_pd* domain, const Machine& machine)
    : channel(create_or_throw("ibv_create_comp_channel",
                              [&] { return ibv_create_comp_channel(port.context.get()); })),
      completions(create_or_throw(
          "ibv_create_cq",
          [&] {
              const int entries = std::min(completion_entries(), port.limits.max_cqe);
              return ibv_create_cq(port.context.get(), entries, nullptr, channel.get(), 0);
          })),
      buffers(domain, machine, std::size_t(std::min(port.limits.max_srq_wr, completions->cqe)) / 2),
      descriptor(channel->fd) {}

Device::Device(Port& port, const Machine& machine)
    : machine_(machine),
      domain_(create_or_throw("ibv_alloc_pd", [&] { return ibv_alloc_pd(port.context.get()); })),
      flush_target_(make_flush_target(domain_.get(), flush_page_)),
      descriptors_{VerbsDescriptor(port.context->cmd_fd), VerbsDescriptor(port.context->async_fd)} {
    port_ = std::move(port);
}

void Device::open_queues() {
    if (!queues_) queues_ = std::make_unique<Queues>(port_, domain_.get(), machine_);
}

// Destroying a queue pair waits for its events to be acknowledged, so its connection still exists.
void Device::take_events() noexcept {
    for (ibv_async_event event{}; ibv_get_async_event(port_.context.get(), &event) == 0;) {
        const auto connection = [&] {
            return static_cast<Connection*>(event.element.qp->qp_context);
        };
        switch (event.event_type) {
            case IBV_EVENT_QP_FATAL:
            case IBV_EVENT_QP_REQ_ERR:
            case IBV_EVENT_QP_ACCESS_ERR:
                connection()->hang_up(make_error(Fault::queue_pair_event));
                break;
            case IBV_EVENT_QP_LAST_WQE_REACHED:
                connection()->has_last_receive.store(true, std::memory_order_relaxed);
                break;
            case IBV_EVENT_DEVICE_FATAL:
            case IBV_EVENT_CQ_ERR:
            case IBV_EVENT_SRQ_ERR: has_failed_.store(true, std::memory_order_relaxed); break;
            case IBV_EVENT_PORT_ERR:
            case IBV_EVENT_PORT_ACTIVE:
                if (event.element.port_num == port_.number)
                    is_down_.store(event.event_type == IBV_EVENT_PORT_ERR,
                                   std::memory_order_relaxed);
                [[fallthrough]];
            default: has_changed_.store(true, std::memory_order_relaxed); break;
        }
        ibv_ack_async_event(&event);
    }
}

// A driver may report that a port is active before its state says so.
const Port& Device::port() {
    if (has_changed_.exchange(false, std::memory_order_relaxed) || port_.gids.empty()) {
        const bool is_usable = port_.refresh() == nullptr;
        is_down_.store(!is_usable, std::memory_order_relaxed);
    }
    return port_;
}

std::uint32_t Device::make_queue_pair(Connection& connection, std::uint32_t depth,
                                      std::uint32_t& inline_size) {
    // No query gives the limit on inline data. Providers refuse more with any errno, or none.
    for (std::uint32_t wanted = inline_size;; wanted /= 2) {
        ibv_qp_init_attr attributes{
            .qp_context = &connection,
            .send_cq = queues_->completions.get(),
            .recv_cq = queues_->completions.get(),
            .srq = queues_->buffers.receive_queue(),
            .cap = {.max_send_wr = depth, .max_send_sge = 1, .max_inline_data = wanted},
            .qp_type = IBV_QPT_RC};
        const auto create = [&] { return ibv_create_qp(domain_.get(), &attributes); };
        connection.qp.reset(wanted > 0 ? create() : create_or_throw("ibv_create_qp", create));
        if (!connection.qp) continue;
        inline_size = std::min(inline_size, attributes.cap.max_inline_data);
        return connection.qp->qp_num;
    }
}

bool Device::add_queue_pair(std::uint32_t number, QueuePair& queue_pair) noexcept try {
    queue_pairs_[number] = &queue_pair;
    buffers().grow_for(queue_pairs_.size());
    return true;
} catch (const std::bad_alloc&) {
    return false;
}

// The progress thread may be the caller, or may take the event first.
void Device::await_last_receive(const Connection& connection) noexcept {
    pollfd readable{event_descriptor(), POLLIN, 0};
    for (int waited = 0; reports_last_receive_ && !has_failed(); ++waited) {
        take_events();
        if (connection.has_last_receive.load(std::memory_order_relaxed)) return;
        reports_last_receive_ = waited < last_receive_timeout_ms;
        ::poll(&readable, 1, 1);
    }
}

bool Device::poll() noexcept {
    std::array<ibv_wc, 32> room;  // Not zeroed: only what is filled in is used.
    const int count = ibv_poll_cq(queues_->completions.get(), int(room.size()), room.data());
    for (const ibv_wc& completion : std::span(room).first(std::size_t(std::max(count, 0)))) {
        // The opcode of a failed completion is undefined, so wr_id tells which kind it is.
        const bool is_receive = completion.wr_id < Buffers::max_count;
        const auto index = Buffers::Index(completion.wr_id);
        if (is_receive) buffers().mark_filled(index);
        const auto found = queue_pairs_.find(completion.qp_num);
        if (found != queue_pairs_.end()) {
            is_receive ? found->second->received(completion) : found->second->sent(completion);
        } else if (is_receive) {
            buffers().repost(index);
        }
    }
    return count > 0;
}

bool Device::arm() noexcept {
    ibv_req_notify_cq(queues_->completions.get(), 0);
    return !poll();
}

void Device::on_readable() noexcept {
    ibv_cq* queue = nullptr;
    void* unused = nullptr;
    while (ibv_get_cq_event(queues_->channel.get(), &queue, &unused) == 0)
        ibv_ack_cq_events(queue, 1);
}

}  // namespace ferry::openib
