#include "framework/rma/protocol_tuner.hpp"

#include "tests/support/catch.hpp"

namespace ferry::test {
namespace {

using rma::Protocol;

constexpr std::uint64_t some_length = 1 << 20;

struct Course {
    // The share of transfers that went the rival way, with so many under way at once.
    double run(int count, Duration usual, Duration rival, std::uint64_t length = some_length,
               int at_once = 1) {
        int rivals = 0;
        for (int done = 0; done < count; done += at_once) {
            const auto entry = tuner.begin(RmaTransport::Direction::out, length, now += 1s);
            for (int i = 0; i < at_once; ++i) {
                rivals += entry.protocol == Protocol::copy_in_out ? 1 : 0;
                now += entry.protocol == Protocol::copy_in_out ? rival : usual;
                tuner.finish(RmaTransport::Direction::out, length, entry, now);
            }
        }
        return double(rivals) / count;
    }

    rma::ProtocolTuner tuner;
    Time now;
};

}  // namespace

TEST_CASE("the quicker way gets nearly all transfers and a change is noticed") {
    const int at_once = GENERATE(1, 8);
    Course course;
    CHECK(course.run(8000, 50us, 40us, some_length, at_once) > 0.98);
    course.run(1600, 30us, 40us, some_length, at_once);
    CHECK(course.run(8000, 30us, 40us, some_length, at_once) < 0.02);
}

TEST_CASE("each length has a contest of its own") {
    Course course;
    course.run(100, 50us, 40us);
    CHECK(course.run(8000, 100us, 160us, 4 * some_length) < 0.02);
    CHECK(course.run(8000, 50us, 40us) > 0.98);
}

TEST_CASE("a transfer that was held up costs the quicker way little") {
    const int before = GENERATE(range(0, 200, 7));
    Course course;
    course.run(before, 30us, 40us);
    course.run(1, 1s, 1s);
    CHECK(course.run(8000, 30us, 40us) < 0.02);
}

}  // namespace ferry::test
