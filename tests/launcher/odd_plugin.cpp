// Built several times over: a plugin that declines, one for another version, one with no entry.
#include <ferry/component.hpp>

#ifndef WITHOUT_ENTRY
namespace {

class Declining final : public ferry::Component {
public:
    const char* open(const ferry::Values& values, const ferry::Machine&) noexcept override {
        return values.integer("btl_odd_devices") == 0 ? "this host has no odd device"
                                                      : "its devices are down";
    }
    std::unique_ptr<ferry::Joint> join(bool /*leads*/) noexcept override { return nullptr; }
};

constexpr std::array parameters{
    ferry::Parameter{"btl_odd_devices", ferry::Parameter::Type::integer, "0", "How many.", 0, 9}};

}  // namespace

const ferry::Plugin ferry_plugin{
#ifdef OTHER_VERSION
    .abi = ferry::component_abi + 1,
#endif
    .reach = ferry::Reach::network,
    .priority = 90,
    .parameters = parameters,
    .make = ferry::make_component<Declining>,
};
#endif
