// Two real workers, joined in memory by a slow session and a fast lane that is then cut.
#include <sys/eventfd.h>

#include "tests/support/bare_worker.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/pattern.hpp"

namespace ferry::test {
namespace {

using RequestKind = rma::RmaRequest::Kind;

constexpr std::size_t transfer_size = 150'003;

struct Joined {
    Joined() {
        main[0].pace = main[1].pace = 500;
        origin.link(main[1], main[0]);
        target.link(main[0], main[1]);
        origin.add_lane(lane[1], lane[0], 1);
        target.add_lane(lane[0], lane[1], 1);
    }

    template <typename Condition>
    bool run_until(Condition holds) {
        for (int quiet = 0; !holds() && quiet < 10;) {
            const bool moved = origin.run_pass();
            quiet = target.run_pass() || moved ? 0 : quiet + 1;
        }
        return holds();
    }
    void start(RequestKind kind, std::uint64_t offset = 0) {
        origin.start(
            {.kind = kind, .region = target.region, .offset = offset, .length = transfer_size},
            origin.memory.data(), request, result);
    }
    Status finish() {
        run_until([&] { return result != FERRY_POSTED; });
        return result;
    }
    // Transfers until the lane has been measured, and takes a share.
    void warm_up(RequestKind kind) {
        for (int round = 0; round < 100 && origin.peer().counters().striped_bytes == 0; ++round) {
            start(kind);
            REQUIRE(finish() == FERRY_DONE);
        }
        REQUIRE(origin.peer().counters().striped_bytes > 0);
        run_until([] { return false; });
    }

    std::array<Pipe, 2> main;  // From the origin, and to it.
    std::array<Pipe, 2> lane;
    ferry_request request{};
    Status result = FERRY_DONE;
    BareWorker origin{transfer_size};
    BareWorker target{transfer_size};
};

// Carries nothing, and records what the framework does with it.
class RecordingStream final : public Stream {
public:
    Moved write(std::span<const iovec> /*pieces*/) noexcept override { return {}; }
    Moved read(std::span<const iovec> /*pieces*/) noexcept override { return ++reads, Moved(); }
    [[nodiscard]] int descriptor() const noexcept override { return event.get(); }
    void attach(Waker& given) noexcept override { waker = &given; }
    WaitFor arm(bool /*has_output*/) noexcept override { return WaitFor::readable; }
    void on_readable() noexcept override { eventfd_read(event.get(), &noticed); }
    Health health() noexcept override { return Health::idle; }
    [[nodiscard]] std::chrono::microseconds round_trip() const noexcept override { return {}; }

    Descriptor event = Descriptor::open([] { return eventfd(0, EFD_NONBLOCK); });
    Waker* waker = nullptr;
    eventfd_t noticed = 0;
    std::size_t reads = 0;
};

}  // namespace

TEST_CASE("the stream of a lane can wake it and is told when its descriptor is ready") {
    std::array<Pipe, 2> main;
    BareWorker bare(0);
    bare.link(main[0], main[1]);
    auto owned = std::make_unique<RecordingStream>();
    RecordingStream& stream = *owned;
    bare.worker().post(
        {bare.peer().name(), wireup::CmEvent::LaneEstablished{std::move(owned), {1, 1}}});
    const auto go_cold = [&] {
        bare.run_pass();
        bare.worker().arm(poll::Wakeup::Sleeper::internal);
        stream.reads = 0;
        bare.run_pass();
        REQUIRE(stream.reads == 0);
    };

    go_cold();
    eventfd_write(stream.event.get(), 1);
    bare.run_pass();
    CHECK(stream.noticed == 1);

    REQUIRE(stream.waker != nullptr);
    go_cold();
    stream.waker->wake();
    bare.run_pass();
    CHECK(stream.reads > 0);
}

TEST_CASE("a lane that is cut anywhere in a put or get leaves each byte to land once") {
    const RequestKind kind = GENERATE(RequestKind::put, RequestKind::get);
    std::size_t cuts = 0;
    for (std::uint32_t seed = 0; seed < 100; ++seed) {
        CAPTURE(int(kind), seed);
        std::mt19937 random(seed);
        Joined pair;
        pair.warm_up(kind);
        const bool is_put = kind == RequestKind::put;
        auto& from = (is_put ? pair.origin : pair.target).memory;
        auto& into = (is_put ? pair.target : pair.origin).memory;
        std::ranges::transform(pattern(transfer_size, seed), from.begin(),
                               [](std::byte each) { return each | std::byte{2}; });

        // The first seeds cut at each byte of the first frame's header. For half of the puts, every
        // reply is lost too.
        Pipe& data = pair.lane[is_put ? 0 : 1];
        data.cut_at = data.bytes.size() + (seed < 72 ? seed : random() % (transfer_size / 2));
        if (is_put && seed % 2 == 0) pair.lane[1].cut_at = pair.lane[1].bytes.size();
        pair.start(kind);
        pair.run_until([] { return false; });
        cuts += pair.result == FERRY_POSTED ? 1 : 0;

        // The target overwrites what a put has delivered so far, to detect a second write.
        std::vector<std::byte> expected = from;
        for (std::size_t at = 0; is_put && at < transfer_size; ++at) {
            if (into[at] == from[at]) into[at] = expected[at] = std::byte{1};
        }
        const auto seen_by = random() % 3;
        pair.lane[0].broken = seen_by != 0;
        pair.lane[1].broken = seen_by != 1;
        REQUIRE(pair.finish() == FERRY_DONE);
        REQUIRE((into == expected));
    }
    CHECK(cuts > 80);
}

TEST_CASE("a refusal that is lost with its lane still fails the put") {
    Joined pair;
    pair.warm_up(RequestKind::put);
    pair.lane[1].cut_at = pair.lane[1].bytes.size();
    pair.start(RequestKind::put, 1);
    REQUIRE_FALSE(pair.run_until([&] { return pair.result != FERRY_POSTED; }));
    pair.lane[1].broken = true;
    CHECK(pair.finish() == FERRY_OUT_OF_RANGE);
}

TEST_CASE("a put that has landed is done though its target closes before the lane has answered") {
    Joined pair;
    pair.warm_up(RequestKind::put);
    std::ranges::fill(pair.origin.memory, std::byte{7});
    pair.lane[1].cut_at = pair.lane[1].bytes.size();
    pair.origin.start({.kind = RequestKind::put, .region = pair.target.region, .length = 65'536},
                      pair.origin.memory.data(), pair.request, pair.result);
    REQUIRE_FALSE(pair.run_until([&] { return pair.result != FERRY_POSTED; }));
    REQUIRE(std::ranges::count(pair.target.memory, std::byte{7}) == 65'536);
    pair.target.worker().begin_close();
    CHECK(pair.finish() == FERRY_DONE);
}

TEST_CASE("a close goes on when its last transfer ends on a lane just before all is armed") {
    Joined pair;
    pair.warm_up(RequestKind::put);
    pair.lane[1].cut_at = pair.lane[1].bytes.size();
    pair.start(RequestKind::put);
    pair.origin.worker().begin_close();
    REQUIRE_FALSE(pair.run_until([&] { return pair.result != FERRY_POSTED; }));
    pair.lane[1].cut_at = SIZE_MAX;
    while (pair.result == FERRY_POSTED) pair.origin.run_pass();
    const std::size_t before = pair.main[0].bytes.size();
    const auto arming = pair.origin.worker().arm(poll::Wakeup::Sleeper::internal);
    CHECK((arming == worker::Worker::Arming::work_to_do || pair.main[0].bytes.size() > before));
}

TEST_CASE("a lane that arrives after its close ack is not used") {
    Joined pair;
    pair.warm_up(RequestKind::put);
    pair.lane[0].broken = true;
    pair.run_until([] { return false; });
    std::array<Pipe, 2> late;
    pair.target.add_lane(late[0], late[1], 2);
    late[0].broken = true;
    pair.run_until([] { return false; });
    REQUIRE_FALSE(late[1].bytes.empty());  // The origin would take it to be working.
    pair.origin.add_lane(late[1], late[0], 2);
    pair.run_until([] { return false; });
    pair.start(RequestKind::put);
    CHECK(pair.finish() == FERRY_DONE);
    CHECK(late[0].bytes.empty());
}

}  // namespace ferry::test
