#include "framework/session/contest.hpp"

#include "tests/support/catch.hpp"

namespace ferry::test {
namespace {

using session::Way;

constexpr std::uint64_t mebibyte = 1 << 20;

struct Track {
    // The share of transfers that went the rival way, with so many under way at once.
    double run(int count, wireup::Duration usual, wireup::Duration rival,
               std::uint64_t length = mebibyte, int at_once = 1) {
        int rivals = 0;
        for (int done = 0; done < count; done += at_once) {
            const auto entry = contest.begin(Transfers::Direction::out, length, now += 1s);
            for (int i = 0; i < at_once; ++i) {
                rivals += entry.way == Way::rival ? 1 : 0;
                now += entry.way == Way::rival ? rival : usual;
                contest.finish(Transfers::Direction::out, length, entry, now);
            }
        }
        return double(rivals) / count;
    }

    session::Contest contest;
    wireup::Time now;
};

}  // namespace

TEST_CASE("the quicker way gets nearly all transfers and a change is noticed") {
    const int at_once = GENERATE(1, 8);
    Track track;
    CHECK(track.run(8000, 50us, 40us, mebibyte, at_once) > 0.98);
    track.run(1600, 30us, 40us, mebibyte, at_once);
    CHECK(track.run(8000, 30us, 40us, mebibyte, at_once) < 0.02);
}

TEST_CASE("each length has a contest of its own") {
    Track track;
    track.run(100, 50us, 40us);
    CHECK(track.run(8000, 100us, 160us, 4 * mebibyte) < 0.02);
    CHECK(track.run(8000, 50us, 40us) > 0.98);
}

TEST_CASE("a transfer that was held up costs the quicker way little") {
    const int before = GENERATE(range(0, 200, 7));
    Track track;
    track.run(before, 30us, 40us);
    track.run(1, 1s, 1s);
    CHECK(track.run(8000, 30us, 40us) < 0.02);
}

}  // namespace ferry::test
