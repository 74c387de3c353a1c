// What the plugin has to know of pml/ob1, whose headers Open MPI does not install.
#pragma once

#include "opal.hpp"

/// How many bytes the receive buffer holds, of the get for which ob1 has passed these arguments.
/// SIZE_MAX if they are not laid out as in Open MPI 4.1 and 5.0.
extern "C" std::size_t ferry_ob1_receive_capacity(const void* remote_handle,
                                                  std::uint64_t remote_address,
                                                  const void* local_address);

namespace ferry::openmpi::ob1 {

/// Tells a peer this rank's index for a session's communicator: by itself, or in front of the usual
/// header of a send.
inline constexpr mca_btl_base_tag_t cid_tag = MCA_BTL_TAG_PML + 10;
inline constexpr std::size_t cid_header = 32;

/// Whether a message is part of a program's send, and not an acknowledgement or a notice.
inline bool carries_a_send(mca_btl_base_tag_t tag, std::size_t size) noexcept {
    enum { match = 1, rendezvous = 2, rget = 3, fragment = 6 };
    const int type = tag - MCA_BTL_TAG_PML;
    return type == match || type == rendezvous || type == rget || type == fragment ||
           (tag == cid_tag && size > cid_header);
}

/// Whether memory is being registered as the buffer of a receive. osc/rdma never asks for this.
inline bool is_receive_buffer(std::uint32_t flags) noexcept {
    return (flags & MCA_BTL_REG_FLAG_ACCESS_ANY) ==
           (MCA_BTL_REG_FLAG_LOCAL_WRITE | MCA_BTL_REG_FLAG_REMOTE_WRITE);
}

}  // namespace ferry::openmpi::ob1
