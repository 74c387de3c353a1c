#include "tests/conformance/fixture.hpp"

#include <sys/wait.h>
#include <unistd.h>

namespace ferry::test {
namespace {

Settings with_only(const std::string& component, Settings settings) {
    settings.push_back({"btl", component});
    return settings;
}

std::vector<std::string> found_components() {
    std::vector<std::string> names;
    const ferry_inspector inspector{
        .user = &names, .component = [](void* user, const ferry_component_info* info) {
            if (info->unused_because != nullptr) return;
            static_cast<std::vector<std::string>*>(user)->emplace_back(info->name);
        }};
    check(ferry_inspect(nullptr, &inspector));
    return names;
}

}  // namespace

std::vector<std::string> usable_components() {
    const char* only = std::getenv("FERRY_TEST_COMPONENT");
    return only == nullptr ? found_components() : std::vector<std::string>{only};
}

bool in_child(const std::function<bool()>& holds) {
    const pid_t child = fork();
    if (child == 0) _exit(holds() ? 0 : 1);
    int status = -1;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    return status == 0;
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

TEST_CASE("the loader finds self, sm and tcp") {
    CHECK_THAT(found_components(), Contains(std::vector<std::string>{"self", "sm", "tcp"}));
}

}  // namespace ferry::test
