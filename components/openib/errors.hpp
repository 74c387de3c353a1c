// Why a link has failed, as an error code that names the verb or the completion status. Any thread.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <system_error>

namespace ferry::openib {

enum class Fault : std::uint8_t {
    completion =
        1,  ///< Its number is an ibv_wc_status. That of the others is an errno value, or 0.
    open_queues,
    create_qp,
    modify_to_init,
    modify_to_rtr,
    modify_to_rts,
    post_send,
    queue_pair_event,
    port_down,
    device_failed,
    no_common_gid,
    probe_unanswered,
};

std::error_code make_error(Fault fault, int number = 0, std::uint32_t vendor_error = 0) noexcept;

/// What to tell the peer of the error, or 0 if it is not one of these or came from the peer.
std::uint32_t to_wire(std::error_code error) noexcept;
/// To the framework, an error of the peer's is a reset, whose message has the cause.
std::error_code from_wire(std::uint32_t value, bool is_peers) noexcept;

}  // namespace ferry::openib
