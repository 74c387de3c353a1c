#include "tests/conformance/fixture.hpp"

namespace ferry::test {
namespace {

Settings with_only(const std::string& component, Settings settings) {
    settings.push_back({"btl", component});
    return settings;
}

}  // namespace

std::vector<std::string> usable_components() {
    std::vector<std::string> names;
    const ferry_inspector inspector{
        .user = &names, .component = [](void* user, const ferry_component_info* info) {
            if (info->unused_because != nullptr) return;
            static_cast<std::vector<std::string>*>(user)->emplace_back(info->name);
        }};
    if (ferry_inspect(nullptr, &inspector) != FERRY_DONE) std::exit(1);  // It has said why.
    return names;
}

Pair::Pair(const std::string& name, Settings settings, const Options& options)
    : component(name),
      label(Catch::MessageBuilder("INFO", CATCH_INTERNAL_LINEINFO, Catch::ResultWas::Info) << name),
      job(is_loopback() ? 1 : 2),
      sender(job.open(0, settings = with_only(name, settings), options)),
      receiver(is_loopback() ? sender : job.open(1, settings, options)),
      to_receiver(sender.endpoint(receiver.rank())),
      to_sender(receiver.endpoint(sender.rank())) {}

void Pair::connect() {
    REQUIRE(deliver(job, sender.rank(), receiver.rank()) == FERRY_DONE);
    REQUIRE(to_receiver.counters().component == component);
}

}  // namespace ferry::test
