#include "framework/rma/protocol_tuner.hpp"

#include "tests/support/catch.hpp"

namespace ferry::test {
namespace {

using rma::Protocol;

constexpr std::uint64_t some_length = 1 << 20;

struct Workload {
    // Returns the share of transfers that used copy-in/copy-out, with `at_once` in flight together.
    double run(int count, Duration single_copy, Duration copy_in_out,
               std::uint64_t length = some_length, int at_once = 1) {
        int copied = 0;
        for (int done = 0; done < count; done += at_once) {
            const auto entry = tuner.begin(RmaTransport::Direction::out, length, now += 1s);
            for (int i = 0; i < at_once; ++i) {
                copied += entry.protocol == Protocol::copy_in_out ? 1 : 0;
                now += entry.protocol == Protocol::copy_in_out ? copy_in_out : single_copy;
                tuner.finish(RmaTransport::Direction::out, length, entry, now);
            }
        }
        return double(copied) / count;
    }

    rma::ProtocolTuner tuner;
    Time now;
};

}  // namespace

TEST_CASE("the faster protocol gets nearly all transfers and a change is noticed") {
    const int at_once = GENERATE(1, 8);
    Workload workload;
    CHECK(workload.run(8000, 50us, 40us, some_length, at_once) > 0.98);
    workload.run(1600, 30us, 40us, some_length, at_once);
    CHECK(workload.run(8000, 30us, 40us, some_length, at_once) < 0.02);
}

TEST_CASE("each size class is tuned separately") {
    Workload workload;
    workload.run(100, 50us, 40us);
    CHECK(workload.run(8000, 100us, 160us, 4 * some_length) < 0.02);
    CHECK(workload.run(8000, 50us, 40us) > 0.98);
}

TEST_CASE("a transfer that was delayed costs the faster protocol little") {
    const int before = GENERATE(range(0, 200, 7));
    Workload workload;
    workload.run(before, 30us, 40us);
    workload.run(1, 1s, 1s);
    CHECK(workload.run(8000, 30us, 40us) < 0.02);
}

}  // namespace ferry::test
