// Most tests of this suite run once for each component that the real loader finds and can use, so
// FERRY_MCA_btl picks among them.
#pragma once

#include "tests/support/catch.hpp"
#include "tests/support/job.hpp"
#include "tests/support/pattern.hpp"

namespace ferry::test {

std::vector<std::string> usable_components();

/// A sender and a receiver joined by one component. For `self` they are the same rank.
struct Pair {
    explicit Pair(const std::string& name, Settings settings = {}, const Options& options = {});

    /// Waits until both ends have the link.
    void connect();
    [[nodiscard]] bool is_loopback() const { return component == "self"; }

    std::string component;
    Catch::ScopedMessage label;
    Job job;
    Context& sender;
    Context& receiver;
    Endpoint to_receiver;
    Endpoint to_sender;
};

}  // namespace ferry::test

#define EACH_COMPONENT() GENERATE(from_range(ferry::test::usable_components()))
/// For what needs the two ends to be apart.
#define EACH_REMOTE_COMPONENT()                                             \
    GENERATE(filter([](const std::string& name) { return name != "self"; }, \
                    from_range(ferry::test::usable_components())))
