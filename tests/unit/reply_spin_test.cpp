#include "components/sm/reply_spin.hpp"

#include "tests/support/catch.hpp"

namespace ferry::test {
namespace {

// How many of so many sends are followed by a vigil, if the answer comes at that look.
unsigned vigils_kept(sm::ReplySpin& reply_spin, unsigned sends, unsigned answer_at) {
    unsigned kept = 0;
    for (unsigned send = 0; send < sends; ++send) {
        unsigned looks = 0;
        const bool has_come = reply_spin.spin([&] { return ++looks >= answer_at; });
        CHECK(has_come == (looks == answer_at && looks > 1));
        kept += looks > 1 ? 1 : 0;
    }
    return kept;
}

}  // namespace

TEST_CASE("a peer that does not answer is hardly waited for until it begins to") {
    constexpr unsigned never = 1'000'000;
    sm::ReplySpin reply_spin;
    CHECK(vigils_kept(reply_spin, 100, 1) == 0);
    CHECK(vigils_kept(reply_spin, 100, 10) == 100);
    CHECK(vigils_kept(reply_spin, 1000, never) < 15);
    CHECK(vigils_kept(reply_spin, 1000, never) < 5);
    vigils_kept(reply_spin, 600, 10);
    CHECK(vigils_kept(reply_spin, 100, 10) == 100);
}

}  // namespace ferry::test
