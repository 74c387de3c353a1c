// All one-sided work with one peer, as origin and as target. It picks the path for each operation:
// a plain load or store, RDMA, striping over lanes, or packets on the peer's channel. Needs the
// worker's lock.
#pragma once

#include "framework/rma/paths/striper.hpp"

namespace ferry::rma {

class RmaEndpoint {
public:
    /// The peer's channel, as it is after a new link has been made.
    struct ChannelInfo {
        Channel* channel = nullptr;
        session::Session* session = nullptr;  ///< Null unless the channel is a session.
        RailSet rails{};
    };

    explicit RmaEndpoint(const RmaServices& services) noexcept
        : services_(services),
          origin_(services.dispatcher),
          main_(origin_, services.regions, services.peer) {}

    /// None of this rank's own operations is pending.
    [[nodiscard]] bool is_idle() const noexcept { return origin_.is_idle(); }
    /// Whether send_packets() has anything to do.
    [[nodiscard]] bool has_work() const noexcept {
        return has_output() || (striper_ && striper_->is_recovering());
    }
    [[nodiscard]] bool has_output() const noexcept {
        return origin_.has_output() || main_.target.has_output() || main_.has_rdma_in_flight();
    }
    [[nodiscard]] RailMask wanted_lanes() const noexcept {
        return striper_ ? striper_->wanted_lanes() : 0;
    }
    /// This rank's ports that the lanes use.
    [[nodiscard]] PortMask lane_ports() const noexcept { return striper_ ? striper_->ports() : 0; }
    /// The endpoint must end, as when the peer has sent an invalid packet.
    [[nodiscard]] bool has_failed() const noexcept { return has_failed_; }
    /// Why, once it has failed.
    [[nodiscard]] std::error_code error() const noexcept {
        return make_error_code(main_.target.is_out_of_memory() ? std::errc::not_enough_memory
                                                               : std::errc::protocol_error);
    }

    // For the application. After FERRY_POSTED, call send_packets().
    Status start(const RmaRequest& request, std::byte* local, const KeyFields& key,
                 ferry_request& handle) noexcept;
    Status start_flush(ferry_request& handle) noexcept;
    /// Returns once neither a lane nor the channel's transport uses the region's memory. It may be
    /// called after fail_all(), for as long as the channel exists.
    void stop_using(const Region& region, RmaTransport& transport) noexcept;

    // For the channel, as in Receiver.
    std::byte* rx_buffer_for(Bytes packet, std::size_t size, std::size_t packets_ahead) noexcept {
        return main_.rx_buffer_for(packet, size, packets_ahead);
    }
    void rx_done(Bytes packet, bool payload_copied) noexcept;
    /// Sends as many requests and replies as there is room for. True if anything moved.
    bool send_packets() noexcept;

    // For the endpoint, as links come and go.
    void attach(const ChannelInfo& link, bool on_same_rail) noexcept;
    /// Must be called before the session's stream is destroyed.
    void on_link_lost() noexcept { main_.interrupt_rdma(rdma()); }
    void adopt_lane(std::unique_ptr<Stream> stream, LaneName lane);
    /// As in Polled.
    bool housekeeping() noexcept { return striper_ && striper_->housekeeping(); }
    /// Closes every lane. True once every LaneClose has been posted to the session.
    bool close_lanes() noexcept { return !striper_ || striper_->close_lanes(); }
    /// This end gives the peer up. From now on no buffer is written.
    void abandon() noexcept {
        origin_.abandon();
        close_lanes();
    }
    /// The peer has ended. Every pending operation completes with the status.
    void fail_all(Status status) noexcept;

private:
    [[nodiscard]] Rdma* rdma() const noexcept {
        return channel_info_.session != nullptr ? channel_info_.session->rdma() : nullptr;
    }
    [[nodiscard]] bool stripes() const noexcept { return channel_info_.rails.for_striping != 0; }
    std::optional<Status> apply_locally(const RmaRequest& request, std::byte* local) noexcept;
    bool send_one(bool is_request, TxBatch& batch, bool& moved) noexcept;
    bool issue_next_chunk(Operation& operation, TxBatch& batch, bool& moved) noexcept;
    [[gnu::noinline]] bool start_striping() noexcept;

    RmaServices services_;
    ChannelInfo channel_info_;
    // Null while there is no channel, and when the peer is this rank itself.
    RmaTransport* transport_ = nullptr;
    Origin origin_;
    RmaLinkState main_;                 // For the channel. Each lane has its own.
    std::unique_ptr<Striper> striper_;  // Made when it is first needed.
    bool request_is_next_ = false;
    bool has_failed_ = false;
};

}  // namespace ferry::rma
