// What is known of each maker's adapters, where no verb can tell it. Any thread.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

namespace ferry::openib {

struct Adapter {
    static constexpr Adapter of(const ibv_device_attr& limits) noexcept {
        switch (limits.vendor_id) {
            case 0x02c9:
            case 0x15b3:  // NVIDIA's ConnectX.
                return {.why_not_default = nullptr};
            case 0x1077:
            case 0x1175:  // qib and hfi1, whose verbs the kernel's rdmavt emulates.
                return {.why_not_default = "its verbs are emulated, and may be slower than tcp",
                        .takes_iova_locally = false};
            // Soft-RoCE. There, seven retries would mean for ever.
            case 0xffffff: return {"soft-RoCE is slower than tcp", true, 15, 6};
            default: return {};
        }
    }

    /// Null if ferry uses it without being asked to.
    const char* why_not_default = "this kind of adapter is not known to work with ferry";
    /// Whether a local scatter entry can name memory by the address that it was registered at.
    bool takes_iova_locally = true;
    /// The ACK timeout is 4.096 us times two to this power, or 1.07 s. With the retries, that
    /// outlasts the rerouting of a fabric.
    std::uint8_t ack_timeout = 18;
    std::uint8_t retries = 7;
};

}  // namespace ferry::openib
