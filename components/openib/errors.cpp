#include "errors.hpp"

#include <fmt/format.h>

#include <bit>

namespace ferry::openib {
namespace {

struct Fields {
    Fault fault;
    std::uint8_t number;
    std::uint8_t vendor_error;
    std::uint8_t is_peers;
};

const char* text_of(Fault fault) noexcept {
    switch (fault) {
        case Fault::completion: return "completion status";
        case Fault::open_queues: return "making the port's queues and buffers";
        case Fault::create_qp: return "ibv_create_qp";
        case Fault::modify_to_init: return "ibv_modify_qp to INIT";
        case Fault::modify_to_rtr: return "ibv_modify_qp to RTR";
        case Fault::modify_to_rts: return "ibv_modify_qp to RTS";
        case Fault::post_send: return "ibv_post_send";
        case Fault::queue_pair_event:
            return "the adapter has reported a fatal error of the queue pair";
        case Fault::port_down: return "the port is down";
        case Fault::device_failed: return "the adapter has failed";
        case Fault::no_common_gid: return "the ports have no GIDs of one type and subnet";
        case Fault::probe_unanswered: return "a packet of the full MTU was not acknowledged";
    }
    return "an unknown fault";
}

class Category final : public std::error_category {
public:
    [[nodiscard]] const char* name() const noexcept override { return "openib"; }

    [[nodiscard]] std::string message(int value) const override {
        const auto [fault, number, vendor_error, is_peers] = std::bit_cast<Fields>(value);
        std::string text = text_of(fault);
        if (fault == Fault::completion) {
            text += fmt::format(" {} ({}), vendor error {:#x}", number,
                                ibv_wc_status_str(ibv_wc_status(number)), vendor_error);
        } else if (number != 0) {
            text += ": " + std::generic_category().message(number);
        }
        return is_peers != 0 ? text + ", at the peer" : text;
    }

    // A failed post is this process's own shortage or bad buffer. Any other verb's ENOMEM is the
    // adapter's, which another component can do without.
    [[nodiscard]] std::error_condition default_error_condition(int value) const noexcept override {
        const auto fields = std::bit_cast<Fields>(value);
        if (fields.is_peers != 0) return std::errc::connection_reset;
        if (fields.fault == Fault::post_send) return {fields.number, std::generic_category()};
        const bool is_silence = fields.fault == Fault::completion
                                    ? fields.number == IBV_WC_RETRY_EXC_ERR
                                    : fields.fault == Fault::probe_unanswered;
        return is_silence ? std::errc::timed_out : std::errc::io_error;
    }
};

const Category category;

}  // namespace

std::error_code make_error(Fault fault, int number, std::uint32_t vendor_error) noexcept {
    return {std::bit_cast<int>(Fields{fault, std::uint8_t(number), std::uint8_t(vendor_error), 0}),
            category};
}

std::uint32_t to_wire(std::error_code error) noexcept {
    const bool is_ours =
        error.category() == category && std::bit_cast<Fields>(error.value()).is_peers == 0;
    return is_ours ? std::uint32_t(error.value()) : 0;
}

std::error_code from_wire(std::uint32_t value, bool is_peers) noexcept {
    auto fields = std::bit_cast<Fields>(value);
    fields.is_peers = is_peers ? 1 : 0;
    return {std::bit_cast<int>(fields), category};
}

}  // namespace ferry::openib
