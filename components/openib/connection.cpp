#include "connection.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>

namespace ferry::openib {
namespace {

// The local ACK timeout is 4.096 us times two to this power, which is 134 ms. With these retries, a
// dead path is noticed in about a second. On soft-RoCE, seven would mean retrying for ever.
constexpr std::uint8_t ack_timeout = 15;
constexpr std::uint8_t retries = 6;
// Credit bounds what one peer is sent, but all peers share a receiver's buffers, and it may be
// stopped. So after a receiver-not-ready (RNR) NAK, the sender retries every 0.64 ms, for ever.
constexpr std::uint8_t rnr_timer = 12;
constexpr std::uint8_t rnr_retries = 7;

ibv_ah_attr address_of(const Path& path) {
    ibv_ah_attr address{.dlid = path.dlid, .is_global = path.is_global, .port_num = path.port};
    std::copy(path.dgid.bytes.begin(), path.dgid.bytes.end(), address.grh.dgid.raw);
    address.grh.sgid_index = std::uint8_t(path.sgid.index);
    address.grh.hop_limit = 64;
    return address;
}

}  // namespace

// TCP sends no keepalives while data is unacknowledged, so this timeout covers that case. It cannot
// fire for a live peer, since even a stopped peer's kernel acknowledges two bytes.
void Connection::set_socket(Descriptor socket) noexcept {
    constexpr unsigned timeout_ms = 8000;
    socket_ = std::move(socket);
    setsockopt(socket_.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof timeout_ms);
}

bool Connection::connect(const Path& path) noexcept {
    ibv_qp_attr attributes{.path_mtu = path.mtu,
                           .rq_psn = path.their_psn,
                           .sq_psn = path.our_psn,
                           .dest_qp_num = path.dest_qp_num,
                           .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
                           .ah_attr = address_of(path),
                           .max_rd_atomic = path.max_rd_atomic,
                           .max_dest_rd_atomic = path.max_rd_atomic,
                           .min_rnr_timer = rnr_timer,
                           .port_num = path.port,
                           .timeout = ack_timeout,
                           .retry_cnt = retries,
                           .rnr_retry = rnr_retries};
    const auto enter = [&](ibv_qp_state state, int fields) {
        attributes.qp_state = state;
        return ibv_modify_qp(qp.get(), &attributes, IBV_QP_STATE | fields) == 0;
    };
    const bool is_ready =
        enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) &&
        enter(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                               IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) &&
        enter(IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                               IBV_QP_MAX_QP_RD_ATOMIC);
    is_ready ? finish(connected) : hang_up();
    return is_ready;
}

void Connection::attach() noexcept {
    finish(attached);
}

void Connection::finish(Step step) noexcept {
    const bool is_last = steps_.fetch_or(step, std::memory_order_acq_rel) != 0;
    if (is_last && send_whole(socket_, bytes_of(ReadySignal::ready), {})) hang_up();
}

void Connection::hang_up() noexcept {
    shutdown(socket_.get(), SHUT_RDWR);
}

// If it is still connecting, the peer can no longer learn that it is ready, and so sends nothing.
bool Connection::stop() noexcept {
    hang_up();
    if ((steps_.load(std::memory_order_acquire) & connected) == 0) return false;
    ibv_qp_attr attributes{.qp_state = IBV_QPS_ERR};
    ibv_modify_qp(qp.get(), &attributes, IBV_QP_STATE);
    return true;
}

// Soft-RoCE may still be writing a packet when stop() returns. The move to RESET waits for that.
void Connection::destroy() noexcept {
    ibv_qp_attr attributes{.qp_state = IBV_QPS_RESET};
    ibv_modify_qp(qp.get(), &attributes, IBV_QP_STATE);
    qp.reset();
}

}  // namespace ferry::openib
