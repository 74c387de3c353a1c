// How transfers are striped, over model links in simulated time.
#include "framework/rma/paths/rate_estimator.hpp"

#include <deque>

#include "tests/support/catch.hpp"

namespace ferry::test {
namespace {

using rma::Seconds;

constexpr double gigabit = 125e6;
constexpr std::uint64_t mebibyte = 1 << 20;

struct ModelLink {
    struct Reply {
        double due;
        std::uint64_t size;
        bool is_padding;
    };

    double rate;
    double round_trip = 50e-6;
    double free_at = 0;
    std::deque<Reply> replies{};
    rma::RateEstimator estimator{};
};

class ModelLinks {
public:
    explicit ModelLinks(std::vector<ModelLink> given) : links(std::move(given)) {
        for (ModelLink& link : links) link.estimator.reset(Seconds(link.round_trip), clock());
    }

    // Returns the seconds that it took.
    double transfer(std::uint64_t size) {
        const double start = now_;
        for (std::uint64_t left = size, done = 0; done < size; done += take_reply()) {
            std::vector<rma::LinkCandidate> candidates;
            for (ModelLink& link : links) candidates.push_back({&link.estimator, true});
            const ModelLink& fastest_link = links[fastest(candidates)];
            for (ModelLink& link : links) {
                if (left == 0 || &link == &fastest_link) continue;
                if (const auto padding = link.estimator.begin_probe(mebibyte))
                    issue(link, padding, true);
            }
            while (const auto assignment =
                       left > 0 ? assign_chunk(candidates, left) : std::nullopt) {
                issue(links[assignment->candidate], assignment->size, false);
                left -= assignment->size;
            }
        }
        return now_ - start;
    }
    void keep_busy(double seconds) {
        for (const double end = now_ + seconds; now_ < end;) transfer(16 * mebibyte);
    }

    std::vector<ModelLink> links;

private:
    [[nodiscard]] Time clock() const {
        return Time(std::chrono::duration_cast<Duration>(Seconds(now_)));
    }
    void issue(ModelLink& link, std::uint64_t size, bool is_padding) {
        link.estimator.issued(size, clock());
        link.free_at = std::max(link.free_at, now_) + double(size) / link.rate;
        link.replies.push_back({link.free_at + link.round_trip, size, is_padding});
    }
    std::uint64_t take_reply() {
        ModelLink& first = *std::ranges::min_element(links, {}, [](const ModelLink& link) {
            return link.replies.empty() ? HUGE_VAL : link.replies.front().due;
        });
        const ModelLink::Reply reply = first.replies.at(0);
        first.replies.pop_front();
        now_ = reply.due;
        const Seconds took = first.estimator.completed(reply.size, clock());
        for (ModelLink& link : links) {
            if (&link != &first) link.estimator.add_unused_time(took);
        }
        return reply.is_padding ? 0 : reply.size;
    }

    double now_ = 0;
};

}  // namespace

TEST_CASE("links carry a large transfer at the sum of their rates") {
    using Rates = std::vector<double>;
    const Rates rates = GENERATE(Rates{1, 1}, Rates{100, 100}, Rates{10, 1}, Rates{1, 10},
                                 Rates{25, 25, 25, 25}, Rates{10, 5, 2});
    std::vector<ModelLink> links;
    for (const double rate : rates) links.push_back({rate * gigabit});
    ModelLinks model(links);
    model.keep_busy(0.1);
    const double best =
        256.0 * mebibyte / gigabit / std::accumulate(rates.begin(), rates.end(), 0.0);
    CHECK(model.transfer(256 * mebibyte) < 1.03 * best);
}

TEST_CASE("a slow or distant link makes no transfer slower even the first") {
    const auto other = GENERATE(ModelLink{gigabit}, ModelLink{gigabit / 1000},
                                ModelLink{gigabit / 100}, ModelLink{10 * gigabit, 0.02});
    const std::uint64_t size =
        GENERATE(as<std::uint64_t>(), 65'536, 300'000, mebibyte, 64 * mebibyte);
    ModelLinks alone(std::vector{ModelLink{10 * gigabit}});
    ModelLinks both({{10 * gigabit}, other});
    for (std::uint64_t round = 0; round < 2000 * mebibyte / std::max(size, mebibyte); ++round) {
        CAPTURE(other.rate, size, round);
        REQUIRE(both.transfer(size) <= 1.01 * alone.transfer(size));
    }
}

TEST_CASE("a long pause in one reply does not hand the work to a slow link") {
    ModelLinks model({{10 * gigabit}, {gigabit / 10}});
    model.keep_busy(1);
    const double usual = model.transfer(200'000);
    model.links[0].free_at += 30;
    REQUIRE(model.transfer(200'000) > 29);
    for (int round = 0; round < 3; ++round) model.transfer(200'000);
    CHECK(model.transfer(200'000) < 1.1 * usual);
}

TEST_CASE("a link that was left unused for being slow is used again once it is fast") {
    const std::size_t slow = GENERATE(0U, 1U);
    ModelLinks model({{10 * gigabit}, {10 * gigabit}});
    model.links[slow].rate = gigabit / 100;
    model.keep_busy(2);
    const double before = model.transfer(16 * mebibyte);
    model.links[slow].rate = 10 * gigabit;
    model.keep_busy(5);
    CHECK(model.transfer(16 * mebibyte) < 0.55 * before);
}

}  // namespace ferry::test
