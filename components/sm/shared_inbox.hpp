// An Inbox in a memfd: nothing in the file system to outgrow, and nothing to leave behind.
#pragma once

#include "layout.hpp"

namespace ferry::sm {

struct Unmap {
    void operator()(Inbox* inbox) const noexcept;
};
using SharedInbox = std::unique_ptr<Inbox, Unmap>;

/// Makes a zeroed inbox, and the descriptor by which the peer maps it.
std::error_code create_inbox(SharedInbox& inbox, Descriptor& memory) noexcept;
std::error_code map_inbox(SharedInbox& inbox, const Descriptor& memory) noexcept;

}  // namespace ferry::sm
