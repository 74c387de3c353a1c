// A queue pair's life: connecting, ending, and what its work requests come to.
#include "queue_pair.hpp"

#include <sys/socket.h>

#include <algorithm>

namespace ferry::openib {
namespace {

// A packet is resent after 4.096 us times two to this power, which is 134 ms, and so many times.
// So a dead path is noticed in about a second. Seven retries would be for ever on soft-RoCE.
constexpr std::uint8_t ack_timeout = 15;
constexpr std::uint8_t retries = 6;
// The session's credit bounds what a peer is sent, but all peers share its buffers, and it may be
// stopped. So a receiver that has none free is asked again every 0.64 ms, for ever.
constexpr std::uint8_t not_ready_pause = 12;
constexpr std::uint8_t not_ready_retries = 7;

ibv_ah_attr address_of(const Path& path, const Port& port) {
    ibv_ah_attr address{.dlid = path.lid, .port_num = port.number};
    address.is_global =
        path.ours.type != IBV_GID_TYPE_IB || (port.state.flags & IBV_QPF_GRH_REQUIRED) != 0;
    std::copy(path.theirs.bytes.begin(), path.theirs.bytes.end(), address.grh.dgid.raw);
    address.grh.sgid_index = std::uint8_t(path.ours.index);
    address.grh.hop_limit = 64;
    return address;
}

std::error_code error_of(ibv_wc_status status) {
    return make_error_code(status == IBV_WC_RETRY_EXC_ERR ? std::errc::timed_out
                                                          : std::errc::io_error);
}

}  // namespace

QueuePair::QueuePair(Device& device) noexcept
    : device_(device), pair_(device.make_queue_pair(depth, inline_size_, socket_number_)) {}

// Once the queue pair is destroyed no late byte can land, and the device holds none of its memory.
QueuePair::~QueuePair() {
    const std::uint32_t own_number = number();
    pair_.reset();
    if (waker_ == nullptr) return;
    device_.forget(own_number);
    while (device_.poll()) {
    }
    while (ended_ < posted_) retire(work_[ended_++ % depth]);
    while (taken_ < arrived_)
        device_.buffers().repost(arrivals_[taken_++ % arrivals_.size()].buffer);
    device_.buffers().reclaim_from(own_number);
}

std::error_code QueuePair::connect(const Path& path, std::uint32_t first_sequence) noexcept {
    peer_number_ = path.queue_pair;
    packet_size_ = std::size_t{128} << path.mtu;
    ibv_qp_attr attributes{.path_mtu = path.mtu,
                           .rq_psn = path.first_sequence,
                           .sq_psn = first_sequence,
                           .dest_qp_num = path.queue_pair,
                           .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
                           .ah_attr = address_of(path, device_.port()),
                           .max_rd_atomic = path.reads,
                           .max_dest_rd_atomic = path.reads,
                           .min_rnr_timer = not_ready_pause,
                           .port_num = device_.port().number,
                           .timeout = ack_timeout,
                           .retry_cnt = retries,
                           .rnr_retry = not_ready_retries};
    const auto enter = [&](ibv_qp_state state, int fields) {
        attributes.qp_state = state;
        return ibv_modify_qp(pair_.get(), &attributes, IBV_QP_STATE | fields);
    };
    int error = enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    if (error == 0) {
        error = enter(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    }
    if (error == 0) {
        error = enter(IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                       IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
    }
    return {error, std::generic_category()};
}

void QueuePair::keep(Descriptor socket) noexcept {
    socket_ = std::move(socket);
    socket_number_.store(socket_.get());
}

void QueuePair::attach(Waker& waker) noexcept {
    waker_ = &waker;
    if (!device_.enlist(number(), *this))
        return fail(make_error_code(std::errc::not_enough_memory));
    if (const auto error = send_whole(socket_, bytes_of('\0'), {})) fail(error);
}

// The socket carries one byte, which says that the peer has attached its end, and then only ends.
void QueuePair::notice() noexcept {
    char byte = 0;
    const ssize_t size = recv(socket_.get(), &byte, 1, 0);
    if (size > 0 && phase_ == Phase::awaiting_peer) {
        phase_ = Phase::proving;
        send_proof();
    } else if (size >= 0 || (errno != EAGAIN && errno != EINTR)) {
        fail(size < 0 ? last_error() : make_error_code(std::errc::connection_reset));
    }
}

Awaits QueuePair::arm(bool has_output) noexcept {
    // Room that other queue pairs hold brings no wake-up when it is freed.
    const bool is_crowded_out =
        has_output && phase_ == Phase::open && posted_ - ended_ == unsignalled_;
    const bool has_news =
        error_ || taken_ < arrived_ || moves_done_ > 0 || std::exchange(gained_room_, false);
    return has_news || is_crowded_out ? Awaits::nothing : Awaits::readable;
}

void QueuePair::received(const ibv_wc& completion) noexcept {
    const auto buffer = Buffers::Index(completion.wr_id);
    const bool is_whole =
        completion.status == IBV_WC_SUCCESS && completion.byte_len > sizeof(Header);
    if (!is_whole) fail(error_of(completion.status));
    if (error_ || reinterpret_cast<const Header*>(device_.buffers().at(buffer))->is_proof != 0)
        return device_.buffers().repost(buffer);
    arrivals_[arrived_++ % arrivals_.size()] = {buffer, sizeof(Header), completion.byte_len};
    waker_->wake();
}

// A completion stands for all the requests before it too.
void QueuePair::sent(const ibv_wc& completion) noexcept {
    const std::uint64_t last = completion.wr_id - Buffers::for_receiving;
    if (error_) return;
    if (completion.status != IBV_WC_SUCCESS) {
        move_refused_ = completion.status == IBV_WC_REM_ACCESS_ERR && work_[last % depth].is_move;
        return fail(error_of(completion.status));
    }
    while (ended_ <= last) {
        Work& work = work_[ended_++ % depth];
        if (!work.copy_out.empty())
            std::copy_n(device_.buffers().at(*work.buffer), work.copy_out.size(),
                        work.copy_out.begin());
        moves_done_ += work.is_move ? 1 : 0;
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
