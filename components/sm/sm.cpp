// The sm (shared memory) component. Each end of a link gives the other a place in its segment, and
// passes the memfd over the Unix socket that wire-up has authenticated.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/random.h>

#include <cstring>

#include "channel_poller.hpp"

namespace ferry::sm {
namespace {

constexpr std::array parameters{
    Parameter{
        "btl_sm_allow_ptrace", Parameter::Type::boolean, "0",
        "Let any process of the user's attach to this one, so that single copy works under Yama."},
    Parameter{.name = "btl_sm_single_copy_mechanism",
              .type = Parameter::Type::choice,
              .default_value = "cma",
              .help = "With cma, large transfers use cross-memory attach where it proves to "
                      "work and to be quicker. With none, it is never tried.",
              .choices = "cma,none"},
    Parameter{
        "btl_sm_ring_size", Parameter::Type::integer, "262144",
        "Bytes of payload ring for a rank's only peer on the host. Several divide about half.",
        Geometry::min_payload_ring, Geometry::max_payload_ring},
    Parameter{"btl_sm_pool_blocks", Parameter::Type::integer, "8",
              "Blocks of 65 KiB that a rank's peers share, for messages too long for their rings.",
              1, Geometry::max_large_blocks}};

struct Offer {
    std::uint64_t token_address;  // In the sender's process.
    Geometry geometry;
    std::uint32_t link_index;
};

/// Gives each new link its place in a segment of this rank's. Runs on the progress thread.
class InboxAllocator {
public:
    InboxAllocator(const Values& values, const Machine& machine)
        : machine_(machine),
          ring_size_(std::uint32_t(values.integer("btl_sm_ring_size"))),
          large_blocks_(std::uint32_t(values.integer("btl_sm_pool_blocks"))) {}

    // A place is never used twice, since a peer that has been given up may still write to it.
    std::error_code allocate(Inbox& inbox, Descriptor& memfd) noexcept {
        if (!segment_ || next_link_ == segment_->geometry.links) {
            if (const auto error = add_segment()) return error;
        }
        memfd = Descriptor::open([this] { return fcntl(memfd_.get(), F_DUPFD_CLOEXEC, 0); });
        if (!memfd) return last_error();
        inbox = {segment_, next_link_++};
        ++links_;
        return {};
    }

private:
    // One segment serves all of the job's ranks on the host. Where there are more peers, or their
    // number is not known, each further segment has room for as many as all those before it.
    std::error_code add_segment() noexcept try {
        const std::uint32_t links =
            std::clamp(std::max(machine_.local_ranks(), links_ + 1) - 1, 1U, Geometry::max_links);
        const std::uint32_t ring =
            std::max(std::bit_floor(ring_size_ / (2 * links - 1)), Geometry::min_payload_ring);
        auto segment = std::make_shared<Segment>(Segment{{links, ring, large_blocks_}});
        Descriptor memfd;
        if (const auto error = segment->memory.create(Segment::size(segment->geometry), memfd))
            return error;
        machine_.bind_to_local_numa(segment->memory.bytes());
        if (getentropy(&segment->header().token, sizeof(std::uint64_t)) != 0) return last_error();
        segment_ = std::move(segment);
        memfd_ = std::move(memfd);
        next_link_ = 0;
        return {};
    } catch (const std::bad_alloc&) {
        return make_error_code(std::errc::not_enough_memory);
    }

    const Machine& machine_;
    std::uint32_t ring_size_;
    std::uint32_t large_blocks_;
    std::shared_ptr<Segment> segment_;
    Descriptor memfd_;
    std::uint32_t next_link_ = 0;
    std::uint32_t links_ = 0;
};

class SmJoint final : public Joint {
public:
    SmJoint(InboxAllocator& allocator, ChannelPoller& poller, bool may_use_cma) noexcept
        : allocator_(allocator), poller_(poller), may_use_cma_(may_use_cma) {}
    // The leader may have finished its end of the link already.
    ~SmJoint() override { ours_.mark_abandoned(); }

    std::error_code greet(Greeting& mine) noexcept override {
        if (const auto error = allocator_.allocate(ours_, mine.descriptor)) return error;
        const Offer offer{reinterpret_cast<std::uintptr_t>(&ours_.header().token),
                          ours_.segment->geometry, ours_.link_index};
        std::memcpy(mine.bytes.data(), &offer, sizeof offer);
        return {};
    }

    std::error_code meet(Greeting theirs) noexcept override try {
        Offer offer{};
        std::memcpy(&offer, theirs.bytes.data(), sizeof offer);
        auto segment = std::make_shared<Segment>(Segment{offer.geometry});
        if (const auto error = segment->memory.map(theirs.descriptor)) return error;
        if (!offer.geometry.is_valid() || offer.link_index >= offer.geometry.links ||
            segment->memory.bytes().size() != Segment::size(offer.geometry))
            return make_error_code(std::errc::protocol_error);
        theirs_ = {std::move(segment), offer.link_index};
        token_address_ = offer.token_address;
        return {};
    } catch (const std::bad_alloc&) {
        return make_error_code(std::errc::not_enough_memory);
    }

    Link finish(Descriptor socket) noexcept override {
        const PeerMemory peer = may_use_cma_
                                    ? PeerMemory(socket, token_address_, theirs_.header().token)
                                    : PeerMemory();
        ours_.state().accepts_cma.store(peer.is_usable(), std::memory_order_relaxed);
        ours_.prefault();
        theirs_.prefault();
        return try_make<SmChannel>(poller_, std::move(socket), std::move(ours_), std::move(theirs_),
                                   peer);
    }

private:
    InboxAllocator& allocator_;
    ChannelPoller& poller_;
    bool may_use_cma_;
    Inbox ours_;
    Inbox theirs_;
    std::uint64_t token_address_ = 0;
};

class SmComponent final : public Component {
public:
    const char* open(const Values& values, const Machine& machine) noexcept override {
        allocator_.emplace(values, machine);
        may_use_cma_ = values.text("btl_sm_single_copy_mechanism") == "cma";
        if (may_use_cma_ && values.boolean("btl_sm_allow_ptrace"))
            prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        Descriptor probe;
        const int error = SharedMemory().create(1, probe).value();
        const bool forbidden = error == ENOSYS || error == EPERM || error == EACCES;
        return forbidden ? "this system does not allow memfd_create" : nullptr;
    }
    std::unique_ptr<Joint> join(bool /*leads*/) noexcept override {
        return try_make<SmJoint>(*allocator_, poller_, may_use_cma_);
    }
    CompletionQueue* completion_queue() noexcept override { return &poller_; }

private:
    std::optional<InboxAllocator> allocator_;
    ChannelPoller poller_;
    bool may_use_cma_ = false;
};

}  // namespace
}  // namespace ferry::sm

const ferry::Plugin ferry_plugin{
    .reach = ferry::Reach::host,
    .priority = 60,
    .parameters = ferry::sm::parameters,
    .make = ferry::make_component<ferry::sm::SmComponent>,
};
