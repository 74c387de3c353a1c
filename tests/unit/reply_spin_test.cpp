#include "components/sm/reply_spin.hpp"

#include "tests/support/catch.hpp"

namespace ferry::test {
namespace {

// Counts the sends that are followed by a spin, if the reply comes at poll number `answer_at`.
unsigned count_spins(sm::ReplySpin& reply_spin, unsigned sends, unsigned answer_at) {
    unsigned spins = 0;
    for (unsigned send = 0; send < sends; ++send) {
        unsigned polls = 0;
        const bool has_arrived = reply_spin.spin([&] { return ++polls >= answer_at; });
        CHECK(has_arrived == (polls == answer_at && polls > 1));
        spins += polls > 1 ? 1 : 0;
    }
    return spins;
}

}  // namespace

TEST_CASE("the reply spin backs off while a peer does not reply and resumes when it does") {
    constexpr unsigned never = 1'000'000;
    sm::ReplySpin reply_spin;
    CHECK(count_spins(reply_spin, 100, 1) == 0);
    CHECK(count_spins(reply_spin, 100, 10) == 100);
    CHECK(count_spins(reply_spin, 1000, never) < 15);
    CHECK(count_spins(reply_spin, 1000, never) < 5);
    count_spins(reply_spin, 600, 10);
    CHECK(count_spins(reply_spin, 100, 10) == 100);
}

}  // namespace ferry::test
