// A queue pair's life cycle: connecting, handling completions, and teardown.
#include "queue_pair.hpp"

#include <sys/socket.h>

#include <algorithm>

namespace ferry::openib {
namespace {

// The adapter's own retries would take several times as long to find a path that does not exist.
constexpr std::chrono::seconds probe_timeout{3};

std::error_code error_of(const ibv_wc& completion) noexcept {
    return make_error(Fault::completion, completion.status, completion.vendor_err);
}

}  // namespace

QueuePair::QueuePair(Devices& devices, Ports ports, std::uint32_t flush_rkey)
    : devices_(devices),
      ports_(ports),
      flush_rkey_(flush_rkey),
      number_(device_.make_queue_pair(*connection_, depth, inline_size_)) {}

// Once the queue pair is destroyed, no late byte can land and the device holds none of its memory.
// Some drivers then remove its completions, which would leak buffers, so they are drained first.
QueuePair::~QueuePair() {
    const bool was_connected = connection_->stop(error_);
    if (waker_ == nullptr) return;  // It has carried nothing, and this may be the progress thread.
    device_.remove_queue_pair(number_);
    if (was_connected) device_.await_last_receive(*connection_);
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
    devices_.connect(connection_, path);
}

void QueuePair::attach(Waker& waker) noexcept {
    waker_ = &waker;
    if (!devices_.start_polling(device_) || !device_.add_queue_pair(number_, *this))
        return fail(make_error_code(std::errc::not_enough_memory));
    connection_->attach();
}

void QueuePair::on_readable() noexcept {
    Signal signal{};
    const ssize_t size = recv(descriptor(), &signal, 1, 0);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
    const std::error_code error =
        size < 0 ? last_error() : make_error_code(std::errc::connection_reset);
    if (connection_->error()) return fail(connection_->error());
    if (std::uint32_t cause = 0;
        signal == Signal::failed && recv(descriptor(), &cause, sizeof cause, 0) == sizeof cause)
        return fail(from_wire(cause, true));
    if (size <= 0 || phase_ != Phase::awaiting_peer) return fail(error);
    if (signal == Signal::ready) {
        if (const auto unsent =
                send_whole(connection_->socket(), bytes_of(Signal::acknowledged), {}))
            return fail(unsent);
    }
    if (++signals_received_ < 2) return;
    phase_ = Phase::probing;
    probed_at_ = Clock::now();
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
    if (device_.has_failed()) fail(make_error(Fault::device_failed));
    if (device_.is_down() && awaits_completion()) fail(make_error(Fault::port_down));
    if (phase_ == Phase::probing && Clock::now() - probed_at_ > probe_timeout) {
        device_.drain();
        if (phase_ == Phase::probing) fail(make_error(Fault::probe_unanswered));
    }
    return awaits_completion() ? Health::delivering : Health::idle;
}

void QueuePair::received(const ibv_wc& completion) noexcept {
    const auto buffer = Buffers::Index(completion.wr_id);
    const bool is_whole =
        completion.status == IBV_WC_SUCCESS && completion.byte_len > sizeof(Header);
    has_dropped_bytes_ = has_dropped_bytes_ || (is_whole && !arrivals_.make_room());
    if (!is_whole || has_dropped_bytes_) {
        fail(is_whole ? make_error_code(std::errc::not_enough_memory) : error_of(completion));
        return device_.buffers().repost(buffer);
    }
    const Header& header = *reinterpret_cast<const Header*>(device_.buffers().at(buffer));
    if (header.is_mtu_probe != 0) return device_.buffers().repost(buffer);
    arrivals_.push({buffer, sizeof(Header), completion.byte_len});
    waker_->wake();
}

// A completion also covers all the unsignalled requests before it.
void QueuePair::sent(const ibv_wc& completion) noexcept {
    const std::uint64_t last = completion.wr_id - Buffers::max_count;
    if (error_) return;
    if (completion.status != IBV_WC_SUCCESS) {
        const Work::Kind kind = work_[last % depth].kind;
        rdma_op_refused_ = completion.status == IBV_WC_REM_ACCESS_ERR &&
                           (kind == Work::Kind::write || kind == Work::Kind::read);
        // Results go in order, and the link's replacement outlasts any write on its way to memory.
        if (rdma_op_refused_) rdma_ops_done_ += std::exchange(writes_acknowledged_, 0);
        return fail(error_of(completion));
    }
    while (completed_ <= last) complete(work_[completed_++ % depth]);
    phase_ = Phase::open;
    flush_writes();
    gained_room_ = true;
    waker_->wake();
}

void QueuePair::complete(Work& work) noexcept {
    if (!work.copy_out.empty())
        std::copy_n(device_.buffers().at(*work.buffer), work.copy_out.size(),
                    work.copy_out.begin());
    if (work.kind == Work::Kind::write) ++writes_acknowledged_;
    if (work.kind == Work::Kind::read) ++rdma_ops_done_;
    if (work.kind == Work::Kind::flush) is_flushing_ = false;
    if (work.kind == Work::Kind::read || work.kind == Work::Kind::flush)
        rdma_ops_done_ += std::exchange(writes_acknowledged_, 0);
    retire(work);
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
