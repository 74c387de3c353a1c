#include "connection.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>

namespace ferry::openib {
namespace {

// Credit bounds what one peer is sent, but all peers share a receiver's buffers, and it may be
// stopped. So after a receiver-not-ready (RNR) NAK, the sender retries every 0.64 ms, for ever.
constexpr std::uint8_t rnr_timer = 12;
constexpr std::uint8_t rnr_retries = 7;

ibv_ah_attr address_of(const Path& path) {
    ibv_ah_attr address{.dlid = path.dlid,
                        .sl = path.service_level,
                        .is_global = path.is_global,
                        .port_num = path.port};
    std::copy(path.dgid.bytes.begin(), path.dgid.bytes.end(), address.grh.dgid.raw);
    address.grh.sgid_index = std::uint8_t(path.sgid.index);
    address.grh.hop_limit = 64;
    address.grh.traffic_class = path.traffic_class;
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
                           .pkey_index = path.pkey_index,
                           .max_rd_atomic = path.max_rd_atomic,
                           .max_dest_rd_atomic = path.max_rd_atomic,
                           .min_rnr_timer = rnr_timer,
                           .port_num = path.port,
                           .timeout = path.ack_timeout,
                           .retry_cnt = path.retries,
                           .rnr_retry = rnr_retries};
    const auto enter = [&](ibv_qp_state state, Fault fault, int fields) {
        attributes.qp_state = state;
        const int result = ibv_modify_qp(qp.get(), &attributes, IBV_QP_STATE | fields);
        if (result != 0) hang_up(make_error(fault, verb_error(result).value()));
        return result == 0;
    };
    const bool is_ready = enter(IBV_QPS_INIT, Fault::modify_to_init,
                                IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) &&
                          enter(IBV_QPS_RTR, Fault::modify_to_rtr,
                                IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                    IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) &&
                          enter(IBV_QPS_RTS, Fault::modify_to_rts,
                                IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                    IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
    if (is_ready) finish(connected);
    return is_ready;
}

void Connection::attach() noexcept {
    finish(attached);
}

void Connection::finish(Step step) noexcept {
    const bool is_last = steps_.fetch_or(step, std::memory_order_acq_rel) != 0;
    if (is_last && send_whole(socket_, bytes_of(Signal::ready), {})) hang_up();
}

void Connection::hang_up(std::error_code error) noexcept {
    std::uint32_t none = 0;
    const std::uint32_t value = to_wire(error);
    if (value != 0 && error_.compare_exchange_strong(none, value, std::memory_order_relaxed)) {
        std::array<std::byte, 1 + sizeof value> last_words{std::byte(Signal::failed)};
        std::memcpy(&last_words[1], &value, sizeof value);
        send_whole(socket_, last_words, {});
    }
    shutdown(socket_.get(), SHUT_RDWR);
}

std::error_code Connection::error() const noexcept {
    return from_wire(error_.load(std::memory_order_relaxed), false);
}

// If it is still connecting, the peer can no longer learn that it is ready, and so sends nothing.
bool Connection::stop(std::error_code error) noexcept {
    hang_up(error);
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
