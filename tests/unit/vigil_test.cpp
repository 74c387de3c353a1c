#include "components/sm/vigil.hpp"

#include "tests/support/catch.hpp"

namespace ferry::test {
namespace {

// How many of so many sends are followed by a vigil, if the answer comes at that look.
unsigned vigils_kept(sm::Vigil& vigil, unsigned sends, unsigned answer_at) {
    unsigned kept = 0;
    for (unsigned send = 0; send < sends; ++send) {
        unsigned looks = 0;
        const bool has_come = vigil.keep([&] { return ++looks >= answer_at; });
        CHECK(has_come == (looks == answer_at && looks > 1));
        kept += looks > 1 ? 1 : 0;
    }
    return kept;
}

}  // namespace

TEST_CASE("a peer that does not answer is hardly waited for until it begins to") {
    constexpr unsigned never = 1'000'000;
    sm::Vigil vigil;
    CHECK(vigils_kept(vigil, 100, 1) == 0);
    CHECK(vigils_kept(vigil, 100, 10) == 100);
    CHECK(vigils_kept(vigil, 1000, never) < 15);
    CHECK(vigils_kept(vigil, 1000, never) < 5);
    vigils_kept(vigil, 600, 10);
    CHECK(vigils_kept(vigil, 100, 10) == 100);
}

}  // namespace ferry::test
