// A queue pair's life cycle: connecting, handling completions, and teardown.
#include "queue_pair.hpp"

#include <sys/socket.h>

#include <algorithm>

namespace ferry::openib {
namespace {

std::error_code error_of(ibv_wc_status status) {
    return make_error_code(status == IBV_WC_RETRY_EXC_ERR ? std::errc::timed_out
                                                          : std::errc::io_error);
}

}  // namespace

QueuePair::QueuePair(Device& device)
    : device_(device), number_(device.make_queue_pair(*connection_, depth, inline_size_)) {}

// Once the queue pair is destroyed, no late byte can land and the device holds none of its memory.
// Some drivers then remove its completions, which would leak buffers, so they are drained first.
QueuePair::~QueuePair() {
    const bool was_connected = connection_->stop();
    if (waker_ == nullptr) return;  // It has carried nothing, and this may be the progress thread.
    device_.remove_queue_pair(number_);
    device_.drain();
    if (was_connected) connection_->destroy();
    device_.drain();
    while (completed_ < posted_) retire(work_[completed_++ % depth]);
    while (!arrivals_.empty()) device_.buffers().repost(arrivals_.pop().buffer);
    device_.buffers().reclaim_from(number_);
}

void QueuePair::connect(const Path& path, Descriptor socket) noexcept {
    peer_number_ = path.dest_qp_num;
    send_size_ = path.buffer_size;
    packet_size_ = std::size_t{128} << path.mtu;
    connection_->set_socket(std::move(socket));
    device_.connect(connection_, path);
}

void QueuePair::attach(Waker& waker) noexcept {
    waker_ = &waker;
    if (!device_.add_queue_pair(number_, *this))
        return fail(make_error_code(std::errc::not_enough_memory));
    connection_->attach();
}

void QueuePair::on_readable() noexcept {
    ReadySignal signal{};
    const ssize_t size = recv(descriptor(), &signal, 1, 0);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (size <= 0 || phase_ != Phase::awaiting_peer)
        return fail(size < 0 ? last_error() : make_error_code(std::errc::connection_reset));
    if (signal == ReadySignal::ready) {
        if (const auto error =
                send_whole(connection_->socket(), bytes_of(ReadySignal::acknowledged), {}))
            return fail(error);
    }
    if (++signals_received_ < 2) return;
    phase_ = Phase::probing;
    send_mtu_probe();
}

WaitFor QueuePair::arm(bool has_output) noexcept {
    // Resources that other queue pairs hold bring no wake-up when they are freed.
    const bool is_starved = has_output && phase_ == Phase::open && !awaits_completion();
    const bool has_work =
        error_ || !arrivals_.empty() || rdma_ops_done_ > 0 || std::exchange(gained_room_, false);
    return has_work || is_starved ? WaitFor::nothing : WaitFor::readable;
}

// The device retries, and fails the queue pair when that does not help. So it never merely stalls.
Stream::Health QueuePair::health() noexcept {
    if (device_.has_failed()) fail(make_error_code(std::errc::no_such_device));
    return awaits_completion() ? Health::delivering : Health::idle;
}

void QueuePair::received(const ibv_wc& completion) noexcept {
    const auto buffer = Buffers::Index(completion.wr_id);
    const bool is_whole =
        completion.status == IBV_WC_SUCCESS && completion.byte_len > sizeof(Header);
    if (!is_whole) {
        fail(error_of(completion.status));
        return device_.buffers().repost(buffer);
    }
    const Header& header = *reinterpret_cast<const Header*>(device_.buffers().at(buffer));
    if (header.is_mtu_probe != 0) return device_.buffers().repost(buffer);
    arrivals_.push({buffer, sizeof(Header), completion.byte_len});
    waker_->wake();
}

// A completion also covers all the unsignalled requests before it.
void QueuePair::sent(const ibv_wc& completion) noexcept {
    const std::uint64_t last = completion.wr_id - Buffers::for_receiving;
    if (error_) return;
    if (completion.status != IBV_WC_SUCCESS) {
        rdma_op_refused_ =
            completion.status == IBV_WC_REM_ACCESS_ERR && work_[last % depth].is_rdma;
        return fail(error_of(completion.status));
    }
    while (completed_ <= last) {
        Work& work = work_[completed_++ % depth];
        if (!work.copy_out.empty())
            std::copy_n(device_.buffers().at(*work.buffer), work.copy_out.size(),
                        work.copy_out.begin());
        rdma_ops_done_ += work.is_rdma ? 1 : 0;
        retire(work);
    }
    phase_ = Phase::open;
    gained_room_ = true;
    waker_->wake();
}

void QueuePair::retire(Work& work) noexcept {
    if (work.buffer) {
        device_.buffers().give_back(*work.buffer);
        --buffers_held_;
    }
    work = {};
    --device_.pending;
}

void QueuePair::fail(std::error_code error) noexcept {
    if (!error_) error_ = error;
    waker_->wake();
}

}  // namespace ferry::openib
