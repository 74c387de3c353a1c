// The sm (shared memory) component. Each end of a link creates a segment, and passes its memfd over
// the Unix socket that wire-up has authenticated.
#include <sys/random.h>

#include <cstring>

#include "channel.hpp"

namespace ferry::sm {
namespace {

constexpr std::array parameters{
    Parameter{.name = "btl_sm_single_copy_mechanism",
              .type = Parameter::Type::choice,
              .default_value = "cma",
              .help = "With cma, large transfers use cross-memory attach where it proves to "
                      "work and to be quicker. With none, it is never tried.",
              .choices = "cma,none"}};

class SmJoint final : public Joint {
public:
    SmJoint(const Machine& machine, bool may_use_cma) noexcept
        : machine_(machine), may_use_cma_(may_use_cma) {}
    // The leader may have finished its end of the link already.
    ~SmJoint() override { mark_abandoned(ours_); }

    // The greeting says where the token is in this process.
    std::error_code greet(Greeting& mine) noexcept override {
        if (const auto error = ours_.create(sizeof(Segment), mine.descriptor)) return error;
        machine_.bind_to_local_numa(ours_.bytes());
        std::uint64_t* token = &segment_in(ours_).token;
        if (getentropy(token, sizeof *token) != 0) return last_error();
        std::memcpy(mine.bytes.data(), &token, sizeof token);
        return {};
    }

    std::error_code meet(Greeting theirs) noexcept override {
        if (const auto error = theirs_.map(theirs.descriptor)) return error;
        if (theirs_.bytes().size() != sizeof(Segment))
            return make_error_code(std::errc::protocol_error);
        std::memcpy(&token_address_, theirs.bytes.data(), sizeof token_address_);
        return {};
    }

    Link finish(Descriptor socket) noexcept override {
        const PeerMemory peer = may_use_cma_
                                    ? PeerMemory(socket, token_address_, segment_in(theirs_).token)
                                    : PeerMemory();
        segment_in(ours_).accepts_cma.store(peer.is_usable(), std::memory_order_relaxed);
        return try_make<SmChannel>(std::move(socket), std::move(ours_), std::move(theirs_), peer);
    }

private:
    const Machine& machine_;
    bool may_use_cma_;
    SharedMemory ours_;
    SharedMemory theirs_;
    std::uint64_t token_address_ = 0;
};

class SmComponent final : public Component {
public:
    const char* open(const Values& values, const Machine& machine) noexcept override {
        machine_ = &machine;
        may_use_cma_ = values.text("btl_sm_single_copy_mechanism") == "cma";
        Descriptor probe;
        const int error = SharedMemory().create(1, probe).value();
        const bool forbidden = error == ENOSYS || error == EPERM || error == EACCES;
        return forbidden ? "this system does not allow memfd_create" : nullptr;
    }
    std::unique_ptr<Joint> join(bool /*leads*/) noexcept override {
        return try_make<SmJoint>(*machine_, may_use_cma_);
    }

private:
    const Machine* machine_ = nullptr;
    bool may_use_cma_ = false;
};

}  // namespace
}  // namespace ferry::sm

const ferry::Plugin ferry_plugin{
    .reach = ferry::Reach::host,
    .priority = 60,
    .parameters = ferry::sm::parameters,
    .make = ferry::make_component<ferry::sm::SmComponent>,
    .eager_limit = ferry::sm::RmaRing::copy_in_out_chunk,
};
