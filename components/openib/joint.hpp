// One end's set-up of a link. The two ends exchange the addresses of their reliable connected (RC)
// queue pairs over the socket that wire-up has authenticated. Runs on the progress thread.
#pragma once

#include "queue_pair.hpp"

namespace ferry::openib {

/// What a site may set of each queue pair's path. -1 leaves it to the port and the adapter.
struct PathSettings {
    std::int64_t service_level;
    std::int64_t traffic_class;
    std::int64_t ack_timeout;
    std::int64_t retries;
};

class OpenibJoint final : public Joint {
public:
    struct Terms {
        Rdma::Ports ports;
        std::uint32_t flush_rkey;  ///< The peer's.
        bool leads;
        std::uint32_t first_psn;
    };

    OpenibJoint(Devices& devices, const PathSettings& settings, const Terms& terms) noexcept
        : devices_(devices), settings_(settings), terms_(terms) {}

    std::error_code greet(Greeting& mine) noexcept override;
    std::error_code meet(Greeting greeting) noexcept override;
    Link finish(Descriptor socket) noexcept override;

private:
    /// The greeting. The leader offers its best GIDs, and the follower picks one and sends its own.
    struct Offer {
        std::uint32_t queue_pair;
        std::uint32_t first_psn : 24;
        std::uint32_t mtu : 4;
        std::uint32_t picked : 4;
        std::uint16_t lid;
        std::uint16_t buffer_size;
        std::uint8_t reads;
        WireGids gids;
    };

    std::error_code make_queue_pair();
    void set_path(const Offer& theirs, const Gid& source, const Gid& destination);

    Devices& devices_;
    PathSettings settings_;
    Terms terms_;
    Offer mine_{};
    Path path_{};
    std::vector<Gid> own_gids_;
    std::unique_ptr<QueuePair> queue_pair_;
};

}  // namespace ferry::openib
