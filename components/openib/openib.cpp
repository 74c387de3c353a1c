// The openib component: InfiniBand and RoCE through libibverbs. The two ends exchange the addresses
// of their reliable connected (RC) queue pairs over the socket that wire-up has authenticated.
#include <algorithm>
#include <bit>
#include <random>

#include "queue_pair.hpp"

namespace ferry::openib {
namespace {

constexpr std::array parameters{
    Parameter{"btl_openib_if_include", Parameter::Type::text, "",
              "Use only these devices or ports, such as mlx5_0,mlx5_1:2."},
    Parameter{"btl_openib_if_exclude", Parameter::Type::text, "",
              "Use all but these devices or ports."},
    Parameter{"btl_openib_gid_index", Parameter::Type::integer, "-1",
              "Use this entry of the port's GID table. -1 chooses by type and subnet.", -1, 255},
};

/// The greeting. The leader offers its best GIDs, and the follower picks one and sends its own.
struct Offer {
    static constexpr std::size_t max_gids = 3;

    std::uint32_t queue_pair;
    std::uint32_t first_psn : 24;
    std::uint32_t mtu : 4;
    std::uint32_t gid_count : 2;
    std::uint32_t picked : 2;
    std::uint16_t lid;
    std::uint16_t buffer_size;
    std::uint8_t reads;
    std::array<std::uint8_t, max_gids> types;
    std::array<decltype(Gid::bytes), max_gids> gids;
};

class OpenibJoint final : public Joint {
public:
    OpenibJoint(Device& device, bool leads, std::uint32_t first_psn) noexcept
        : device_(device), leads_(leads) {
        const Port& port = device.port();
        mine_.first_psn = first_psn & 0xffffffU;
        mine_.mtu = port.state.active_mtu & 0xfU;
        mine_.lid = port.state.lid;
        mine_.buffer_size = std::uint16_t(device.buffers().size());
        mine_.reads = std::uint8_t(
            std::min({port.limits.max_qp_rd_atom, port.limits.max_qp_init_rd_atom, 16}));
    }

    std::error_code greet(Greeting& mine) noexcept override {
        if (leads_) {
            if (const auto error = make_queue_pair()) return error;
            const std::span<const Gid> gids = device_.port().gids;
            offer(gids.first(std::min(gids.size(), Offer::max_gids)));
        }
        mine.bytes = std::bit_cast<decltype(mine.bytes)>(mine_);
        return {};
    }

    std::error_code meet(Greeting greeting) noexcept override {
        const auto theirs = std::bit_cast<Offer>(greeting.bytes);
        std::array<Gid, Offer::max_gids> gids{};
        for (std::size_t i = 0; i < gids.size(); ++i)
            gids[i] = {theirs.gids[i], ibv_gid_type(theirs.types[i])};
        if (theirs.mtu < IBV_MTU_256 || theirs.buffer_size < 4096 || theirs.picked >= gids.size())
            return make_error_code(std::errc::protocol_error);

        GidPair pair{theirs.picked, 0};
        if (!leads_) {
            if (const auto error = make_queue_pair()) return error;
            const std::span<const Gid> own = device_.port().gids;
            const auto match = match_gids(own, std::span(gids).first(theirs.gid_count));
            if (!match) return make_error_code(std::errc::network_unreachable);
            offer(own.subspan(match->ours, 1));
            mine_.picked = match->theirs & 3U;
            pair = {0, match->theirs};
        }
        const Port& port = device_.port();
        path_ = {.port = port.number,
                 .is_global = port.state.link_layer == IBV_LINK_LAYER_ETHERNET ||
                              (port.state.flags & IBV_QPF_GRH_REQUIRED) != 0,
                 .sgid = offered_[pair.ours],
                 .dgid = gids[pair.theirs],
                 .dlid = theirs.lid,
                 .mtu = ibv_mtu(std::min<unsigned>(mine_.mtu, theirs.mtu)),
                 .max_rd_atomic = std::min(mine_.reads, theirs.reads),
                 .dest_qp_num = theirs.queue_pair,
                 .buffer_size = std::min(mine_.buffer_size, theirs.buffer_size),
                 .our_psn = mine_.first_psn,
                 .their_psn = theirs.first_psn};
        return {};
    }

    Link finish(Descriptor socket) noexcept override {
        queue_pair_->connect(path_, std::move(socket));
        return std::move(queue_pair_);
    }

private:
    std::error_code make_queue_pair() noexcept try {
        if (device_.port().gids.empty()) return make_error_code(std::errc::network_down);
        queue_pair_ = std::make_unique<QueuePair>(device_);
        mine_.queue_pair = queue_pair_->number();
        return {};
    } catch (const std::system_error& error) {
        return error.code();
    } catch (const std::bad_alloc&) {
        return make_error_code(std::errc::not_enough_memory);
    }

    void offer(std::span<const Gid> gids) noexcept {
        mine_.gid_count = gids.size() & 3U;
        for (std::size_t i = 0; i < gids.size(); ++i) {
            offered_[i] = gids[i];
            mine_.gids[i] = gids[i].bytes;
            mine_.types[i] = std::uint8_t(gids[i].type);
        }
    }

    Device& device_;
    bool leads_;
    Offer mine_{};
    Path path_{};
    std::array<Gid, Offer::max_gids> offered_{};
    std::unique_ptr<QueuePair> queue_pair_;
};

class OpenibComponent final : public Component {
public:
    // Another port is tried only for a fault that might be this one's own.
    const char* open(const Values& values, const Machine& machine) noexcept override try {
        for (Port& port : find_ports(values, machine, faults_)) {
            try {
                device_.emplace(port, machine);
                return nullptr;
            } catch (const std::system_error& error) {
                add_fault(faults_, port, error.what());
                if (error.code() == std::errc::not_enough_memory ||
                    error.code() == std::errc::operation_not_permitted)
                    break;
            }
        }
        return faults_.insert(0, "no RDMA port can be used: ").c_str();
    } catch (const std::runtime_error& error) {
        return (failure_ = error).what();
    } catch (const std::bad_alloc&) {
        return "memory has run out";
    }

    // A random first PSN keeps out stray packets for an earlier queue pair of the same number.
    std::unique_ptr<Joint> join(bool leads) noexcept override {
        return try_make<OpenibJoint>(*device_, leads, std::uint32_t(psn_generator_()));
    }
    CompletionQueue* completion_queue() noexcept override { return &*device_; }
    [[nodiscard]] int event_descriptor() const noexcept override {
        return device_->event_descriptor();
    }
    void take_events() noexcept override { device_->take_events(); }
    std::unique_ptr<MemoryRegistration> register_memory(std::span<std::byte> memory,
                                                        unsigned rights,
                                                        std::uint64_t address) noexcept override {
        return device_->register_memory(memory, rights, address);
    }

private:
    std::string faults_;
    std::runtime_error failure_{""};
    std::optional<Device> device_;
    std::minstd_rand psn_generator_{
        std::uint32_t(std::chrono::steady_clock::now().time_since_epoch().count())};
};

}  // namespace
}  // namespace ferry::openib

const ferry::Plugin ferry_plugin{
    .reach = ferry::Reach::network,
    .priority = 40,
    .parameters = ferry::openib::parameters,
    .make = ferry::make_component<ferry::openib::OpenibComponent>,
    .uses_socket = false,
};
