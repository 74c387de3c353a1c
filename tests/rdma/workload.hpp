// Two ranks on the two ends of the guest's wire, and traffic of every kind between them.
#pragma once

#include "tests/rdma/shim.hpp"
#include "tests/support/exchange.hpp"
#include "tests/support/says.hpp"

namespace ferry::test {

inline void shell(const std::string& command) {
    REQUIRE(std::system(command.c_str()) == 0);
}

/// Drops packets on the wire for as long as it exists.
struct LossyWire {
    explicit LossyWire(const std::string& loss, const std::string& senders = "wire1 wire2")
        : each("for wire in " + senders + "; do tc qdisc ") {
        shell(each + "add dev $wire root netem loss " + loss + "; done");
    }
    LossyWire(const LossyWire&) = delete;
    LossyWire& operator=(const LossyWire&) = delete;
    ~LossyWire() { CHECK(std::system((each + "del dev $wire root; done").c_str()) == 0); }

    std::string each;
};

/// Messages both ways, with additions, puts and gets on rank 1's region.
class Workload {
public:
    /// `deadlines` are each rank's btl_base_connect_timeout.
    explicit Workload(const std::string& components,
                      const std::array<const char*, 2>& deadlines = {"30", "30"})
        : Workload([&](std::uint32_t rank) {
              return Settings{{"btl", components},
                              {"btl_base_connect_timeout", deadlines[rank]},
                              {"btl_openib_if_include", rank == 0 ? "rxe1" : "rxe2:1"}};
          }) {}
    explicit Workload(const std::function<Settings(std::uint32_t)>& settings_of) {
        for (std::uint32_t rank = 0; rank < 2; ++rank) job.open(rank, settings_of(rank));
        there_.emplace(job[1]);
        back_.emplace(job[0]);
        region_ = job[1].expose(memory_);
        key = region_.key();
    }

    Endpoint peer() { return job[0].endpoint(1); }
    std::string component() { return peer().counters().component; }

    // `meanwhile` runs while all of it is under way.
    void round(const std::function<void()>& meanwhile = [] {}) {
        const auto out = pattern(std::array{100U, 20'000U, 300'001U}[rounds_ % 3], rounds_);
        std::vector<std::byte> back(out.size());
        std::uint64_t before = 0;
        std::array<Request, 2> requests;
        const auto finish = [&] {
            REQUIRE(
                job.run_until([&] { return requests[0].finished() && requests[1].finished(); }));
            REQUIRE((requests[0].status() == FERRY_DONE && requests[1].status() == FERRY_DONE));
        };
        peer().put(out, key, 8, requests[0]);
        peer().atomic({FERRY_ADD, 8, 1, 0}, &before, key, 0, requests[1]);
        REQUIRE(there_->send(peer(), there_->sent() + 20) >= 0);
        REQUIRE(back_->send(job[1].endpoint(0), back_->sent() + 20) >= 0);
        meanwhile();
        finish();
        REQUIRE(before == rounds_++);
        peer().get(back, key, 8, requests[0]);
        finish();
        REQUIRE((back == out));
    }

    // Returns what the ranks have said.
    std::string end() {
        REQUIRE(job.run_until([&] {
            return there_->received() >= there_->sent() && back_->received() >= back_->sent();
        }));
        CHECK(std::atomic_ref(*reinterpret_cast<std::uint64_t*>(memory_.data())).load() == rounds_);
        region_.release();
        CHECK(job.close(0) == FERRY_DONE);
        CHECK(job.close(1) == FERRY_DONE);
        CHECK(there_->received() + back_->received() == there_->sent() + back_->sent());
        CHECK(there_->wrong() + back_->wrong() == 0);
        return job.log(0) + job.log(1);
    }

    std::string end_with_one_line_about_tcp() {
        for (int turn = 0; turn < 3; ++turn) round();
        CHECK(component() == "tcp");
        std::string said = end();
        CHECK(says(said, "fell-back"));
        CHECK_THAT(said, Contains("goes by tcp in place of openib"));
        CHECK(std::ranges::count(said, '\n') == 1);
        return said;
    }

    Job job{2};
    Key key{};

private:
    std::vector<std::byte> memory_ = std::vector<std::byte>(400'000);
    std::optional<Series> there_;
    std::optional<Series> back_;
    Region region_;
    std::uint64_t rounds_ = 0;
};

}  // namespace ferry::test
