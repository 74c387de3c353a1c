// The openib component: InfiniBand and RoCE through libibverbs.
#include <random>

#include "joint.hpp"

namespace ferry::openib {
namespace {

using enum Parameter::Type;

constexpr std::array parameters{
    Parameter{"btl_openib_if_include", text, "",
              "Use only these devices or ports, such as mlx5_0,mlx5_1:2, whatever their kind."},
    Parameter{"btl_openib_if_exclude", text, "", "Use all but these devices or ports."},
    Parameter{"btl_openib_gid_index", integer, "-1",
              "Use this entry of the port's GID table. -1 chooses by type and subnet.", -1, 255},
    Parameter{"btl_openib_pkey", integer, "0",
              "The partition key, such as 0x8001. 0 takes the first with full membership.", 0,
              0xffff},
    Parameter{"btl_openib_ib_service_level", integer, "0", "The service level.", 0, 15},
    Parameter{"btl_openib_traffic_class", integer, "-1",
              "The traffic class. -1 gives 106 on RoCE v2, and otherwise 0.", -1, 255},
    Parameter{"btl_openib_ib_timeout", integer, "-1",
              "The ACK timeout, as 4.096 us times two to this power. -1 gives 18.", -1, 31},
    Parameter{"btl_openib_ib_retry_count", integer, "7",
              "How often the adapter resends a packet before the queue pair fails.", 0, 7},
    Parameter{
        "btl_openib_max_queue_pairs", integer, "0",
        "How many queue pairs a rank may have at once. 0 gives it its share of the adapter's.", 0,
        1 << 24},
    Parameter{"btl_openib_registration_cache_size", integer, "1073741824",
              "How many bytes of buffers may stay registered, up to half of ulimit -l.", 0,
              std::int64_t{1} << 50},
};

class OpenibComponent final : public Component, Fabric {
public:
    const char* open(const Values& values, const Machine& machine) noexcept override try {
        settings_ = {values.integer("btl_openib_ib_service_level"),
                     values.integer("btl_openib_traffic_class"),
                     values.integer("btl_openib_ib_timeout"),
                     values.integer("btl_openib_ib_retry_count")};
        FoundPorts found = find_ports(values, machine);
        has_active_port_ = found.has_active_port;
        if (!devices_.emplace(found, values, machine).records().empty()) return nullptr;
        throw std::runtime_error("no RDMA port can be used: " + found.faults);
    } catch (const std::runtime_error& error) {
        return (failure_ = error).what();
    } catch (const std::bad_alloc&) {
        return "memory has run out";
    }
    [[nodiscard]] bool has_active_port() const noexcept override { return has_active_port_; }

    // Every link has a rail, and so is made by the other join().
    std::unique_ptr<Joint> join(bool /*leads*/) noexcept override { return nullptr; }
    Fabric* fabric() noexcept override { return this; }
    CompletionQueue* completion_queue() noexcept override { return &*devices_; }
    [[nodiscard]] int event_descriptor() const noexcept override {
        return devices_->event_descriptor();
    }
    void take_events() noexcept override { devices_->take_events(); }

    void forget_memory(Bytes memory) noexcept override {
        devices_->registrations().cache().forget(memory);
    }
    void cache_registrations(bool is_enabled) noexcept override {
        devices_->registrations().cache().set_enabled(is_enabled);
    }
    std::unique_ptr<MemoryRegistration> register_memory(
        const MemoryToRegister& wanted) noexcept override {
        return devices_->registrations().register_memory(wanted);
    }

private:
    [[nodiscard]] Bytes address() const noexcept override {
        return std::as_bytes(devices_->records());
    }
    [[nodiscard]] LinkCount links() const noexcept override { return devices_->links(); }

    [[nodiscard]] FabricRails rails_to(Bytes peer, bool leads,
                                       std::uint32_t tcp_speed) const override {
        const std::span ours = devices_->records();
        const std::vector<PortRecord> theirs = decode_ports(peer);
        const auto [pairs, why_none] = pair_ports(ours, theirs, leads, tcp_speed);
        FabricRails found{.why_none = why_none};
        for (const auto [own, other] : pairs) {
            found.rails.push_back({ours[own].text(), theirs[other].text(),
                                   std::min(ours[own].speed, theirs[other].speed)});
        }
        return found;
    }

    // A random first PSN keeps out stray packets for an earlier queue pair of the same number.
    std::unique_ptr<Joint> join(Bytes peer, bool leads, std::uint32_t tcp_speed,
                                std::size_t rail) noexcept override try {
        const std::vector<PortRecord> theirs = decode_ports(peer);
        const Rdma::Ports ports =
            pair_ports(devices_->records(), theirs, leads, tcp_speed).pairs[rail];
        return std::make_unique<OpenibJoint>(
            *devices_, settings_,
            OpenibJoint::Terms{ports, theirs[ports.theirs].flush_rkey, leads,
                               std::uint32_t(psn_generator_())});
    } catch (const std::bad_alloc&) {
        return nullptr;
    }

    std::runtime_error failure_{""};
    bool has_active_port_ = false;
    PathSettings settings_{};
    std::optional<Devices> devices_;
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
