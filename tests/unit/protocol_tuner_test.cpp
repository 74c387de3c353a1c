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
            const auto entry = tuner.begin(RmaTransport::Direction::out, length, now += 1s, false);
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

TEST_CASE("within a host any of the three protocols can win") {
    const auto fastest =
        GENERATE(Protocol::single_copy, Protocol::copy_in_out, Protocol::non_temporal);
    rma::ProtocolTuner tuner;
    Time now;
    int wins = 0;
    for (int done = 0; done < 8000; ++done) {
        const auto entry = tuner.begin(RmaTransport::Direction::in, some_length, now, true);
        wins += entry.protocol == fastest ? 1 : 0;
        now += entry.protocol == fastest ? 30us : 40us;
        tuner.finish(RmaTransport::Direction::in, some_length, entry, now);
    }
    CHECK(wins > 7800);
}

TEST_CASE("a trial takes only a few of many transfers that begin together") {
    Workload workload;
    workload.run(6, 30us, 40us);
    int tried = 0;
    for (int begun = 0; begun < 100; ++begun) {
        const auto entry =
            workload.tuner.begin(RmaTransport::Direction::out, some_length, workload.now, false);
        tried += entry.protocol == Protocol::copy_in_out ? 1 : 0;
    }
    CHECK(tried == 7);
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
