#include "framework/session/batch_policy.hpp"

#include "tests/support/catch.hpp"

namespace ferry::test {
namespace {

constexpr std::size_t limit = 1 << 18;
Time now{};

struct Sender {
    // Returns how many sends were held back. `pack` passes before each, and `work` after the last.
    int burst(int sends, Duration work, std::size_t size = 8, Duration pack = 50ns) {
        int held = 0;
        std::size_t unwritten = 0;
        for (int i = 0; i < sends; ++i) {
            now += pack;
            policy.holds_back(unwritten += size) ? void(++held) : void(unwritten = 0);
        }
        now += work;
        policy.end_burst();
        return held;
    }

    session::BatchPolicy policy{limit, []() noexcept { return now; }};
};

}  // namespace

TEST_CASE("a stream is batched but for the first send after a poll") {
    Sender sender;
    for (int i = 0; i < 20; ++i) CHECK(sender.burst(64, 1us) == 63);
    CHECK(sender.burst(1, 1s) == 0);
    CHECK(sender.burst(64, 1us) == 63);
}

TEST_CASE("a sender that computes after its sends has none held back from then on") {
    Sender sender;
    const Duration work = GENERATE(30us, 200us, 10'000us);
    CHECK(sender.burst(3, work) == 2);
    for (int i = 0; i < 20; ++i) CHECK(sender.burst(3, work) == 0);
    CHECK(sender.burst(64, 1us) > 50);
    CHECK(sender.burst(3, work) == 0);
}

TEST_CASE("a sender that no longer computes is batched again") {
    Sender sender;
    sender.burst(3, 1ms);
    CHECK(sender.burst(3, 1us) == 0);
    for (int i = 0; i < 10; ++i) sender.burst(3, 1us);
    CHECK(sender.burst(3, 1us) == 2);
}

TEST_CASE("the time to pack large messages is not taken for computing") {
    Sender sender;
    for (int i = 0; i < 20; ++i) CHECK(sender.burst(16, 1us, 65536, 60us) == 12);
}

TEST_CASE("a batch size of zero holds nothing back") {
    session::BatchPolicy policy(0);
    for (int i = 0; i < 10; ++i) CHECK_FALSE(policy.holds_back(8));
}

}  // namespace ferry::test
