// A fabric that opens on every host, and joins none to another.
#include <ferry/component.hpp>

namespace {

class UnwiredJoint final : public ferry::Joint {
public:
    std::error_code meet(ferry::Greeting /*theirs*/) noexcept override {
        return make_error_code(std::errc::network_unreachable);
    }
    ferry::Link finish(ferry::Descriptor /*socket*/) noexcept override { return {}; }
};

class Unwired final : public ferry::Component {
public:
    std::unique_ptr<ferry::Joint> join(bool /*leads*/) noexcept override {
        return ferry::try_make<UnwiredJoint>();
    }
};

}  // namespace

const ferry::Plugin ferry_plugin{
    .reach = ferry::Reach::network,
    .priority = 90,
    .make = ferry::make_component<Unwired>,
    .uses_socket = false,
};
