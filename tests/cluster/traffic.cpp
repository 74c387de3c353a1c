// Every rank keeps up checked messages, puts, gets and atomics with every other, until the file
// $FERRY_TEST_STOP exists. It then checks the totals. A lost peer fails the rank, unless it is to
// `survive`. Other words: `messages` for nothing else, `idle` for just one round, `seed=N`.
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <optional>

#include "tests/support/pattern.hpp"

namespace ferry::test {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr Tag key_tag = 0;
constexpr Tag series_tag = 1;
constexpr Tag totals_tag = 2;
constexpr std::size_t slot = std::size_t{4} << 20;  // Of a rank's region, for each peer.
constexpr std::size_t messages_per_round = 20;

void require(bool holds, const char* what) {
    if (holds) return;
    std::fprintf(stderr, "traffic: wrong %s\n", what);
    std::_Exit(2);
}

struct Totals {
    std::uint64_t messages = 0;
    std::uint64_t rounds = 0;
};

// A round is messages, a put and two additions at once, and then a get of what was put.
struct Partner {
    enum class Step { greeting, resting, writing, reading, done, lost };

    [[nodiscard]] bool is_busy() const {
        const auto pending = [](const Request& request) { return !request.finished(); };
        return std::any_of(requests.begin(), requests.end(), pending);
    }

    Endpoint peer;
    Step step = Step::greeting;
    std::optional<Key> key{};
    std::array<Request, 3> requests{};
    Totals sent{};
    std::optional<Totals> told{};
    std::uint64_t received = 0;
    std::uint64_t counted = 0;
    // At their largest from the start, so that any growth in memory is ferry's.
    std::vector<std::byte> out = std::vector<std::byte>(slot);
    std::vector<std::byte> back = out;
    Clock::time_point next_round{};
};

class Traffic {
public:
    explicit Traffic(const std::vector<std::string>& words) {
        for (const std::string& word : words) {
            survives_ |= word == "survive";
            only_messages_ |= word == "messages";
            idles_ |= word == "idle";
            if (word.starts_with("seed=")) random_.seed(std::stoul(word.substr(5)) + rank_);
        }
        for (std::uint32_t other = 0; other < context_.size(); ++other) {
            if (other != rank_) partners_.emplace_back(new Partner{context_.endpoint(other)});
        }
        context_.on_message(key_tag, [this](Endpoint from, Bytes bytes) {
            std::memcpy(&partner(from).key.emplace(), bytes.data(), sizeof(Key));
        });
        context_.on_message(series_tag, [this](Endpoint from, Bytes bytes) {
            const std::uint64_t number = partner(from).received++;
            require(matches(bytes, mixed_size(number), number), "message");
        });
        context_.on_message(totals_tag, [this](Endpoint from, Bytes bytes) {
            std::memcpy(static_cast<void*>(&partner(from).told.emplace()), bytes.data(),
                        sizeof(Totals));
        });
        context_.on_end([this](Endpoint from, Status status, std::string_view /*why*/) {
            if (status == FERRY_CLOSED && partner(from).told) return;
            if (!survives_) std::_Exit(1);
            partner(from).step = Partner::Step::lost;
        });
    }

    Status run() {
        for (auto& each : partners_)
            each->peer.send(key_tag, bytes_of(key_), {}, each->requests[0]);
        const auto is_over = [](const auto& each) {
            return !each->is_busy() && (each->step == Partner::Step::lost ||
                                        (each->step == Partner::Step::done && each->told));
        };
        for (auto next_report = Clock::now(); !std::ranges::all_of(partners_, is_over);) {
            for (auto& each : partners_) advance(*each);
            context_.wait(5ms);
            if (Clock::now() < next_report) continue;
            next_report = Clock::now() + 100ms;
            stopping_ = access(std::getenv("FERRY_TEST_STOP"), F_OK) == 0;
            report();
        }
        check_totals();
        report();
        region_.release();
        const Status status = context_.close();
        std::printf("rank %u: closed=%d \n", rank_, status == FERRY_DONE);
        return status;
    }

private:
    using Step = Partner::Step;

    Partner& partner(Endpoint peer) {
        return *partners_[peer.rank() - (peer.rank() > rank_ ? 1 : 0)];
    }
    // A region holds a counter for everybody, one for each rank, and then each rank's slot.
    [[nodiscard]] std::size_t slot_at(std::uint32_t rank) const {
        return 8 * (std::size_t{1} + context_.size()) + rank * slot;
    }

    void advance(Partner& with) {
        const std::uint64_t due = with.sent.rounds * messages_per_round;
        for (auto& number = with.sent.messages; number < due; ++number) {
            if (with.peer.send(series_tag, pattern(mixed_size(number), number)) != FERRY_DONE)
                return;
        }
        if (!with.key || with.is_busy()) return;
        for (const Request& request : with.requests) {
            require(request.status() == FERRY_DONE || request.status() == FERRY_PEER_LOST,
                    "result");
            if (request.status() != FERRY_DONE) return;
        }
        switch (with.step) {
            case Step::greeting: with.step = Step::resting; return;
            case Step::resting: return rest(with);
            case Step::writing:
                require(with.counted == with.sent.rounds - 1, "addition");
                with.back.assign(with.out.size(), {});
                with.peer.get(with.back, *with.key, slot_at(rank_), with.requests[0]);
                with.step = Step::reading;
                return;
            case Step::reading:
                require(with.back == with.out, "put or get");
                with.step = Step::resting;
                return;
            case Step::done:
            case Step::lost: return;
        }
    }

    void rest(Partner& with) {
        if (stopping_) {
            with.peer.send(totals_tag, bytes_of(with.sent), {}, with.requests[0]);
            with.step = Step::done;
            return;
        }
        if (Clock::now() < with.next_round || (idles_ && with.sent.rounds > 0)) return;
        with.next_round = Clock::now() + 20ms;  // Other tests share the machine.
        ++with.sent.rounds;
        if (only_messages_) return;
        with.out.resize(random_() % (random_() % 2 == 0 ? slot : 100'000));
        fill(with.out, random_());
        with.peer.put(with.out, *with.key, slot_at(rank_), with.requests[0]);
        with.peer.atomic({FERRY_ADD, 8, 1, 0}, &with.counted, *with.key,
                         8 * (std::size_t{1} + rank_), with.requests[1]);
        with.peer.atomic({FERRY_ADD, 8, 1, 0}, nullptr, *with.key, 0, with.requests[2]);
        with.step = Step::writing;
    }

    void check_totals() {
        std::uint64_t additions = 0;
        bool complete = !only_messages_;
        for (const auto& each : partners_) {
            complete &= each->told.has_value();
            if (!each->told) continue;
            require(each->received == each->told->messages, "count of messages");
            additions += each->told->rounds;
        }
        const std::atomic_ref sum(*reinterpret_cast<std::uint64_t*>(memory_.data()));
        require(!complete || sum.load() == additions, "sum");
    }

    // `rounds` are those that have been finished with every peer that lives.
    void report() {
        std::uint64_t rounds = UINT32_MAX;
        ferry_counters all{};
        unsigned lost = 0;
        for (const auto& each : partners_) {
            const ferry_counters counted = each->peer.counters();
            all.resumes += counted.resumes;
            all.extra_links += counted.extra_links;
            all.striped_bytes += counted.striped_bytes;
            const bool under_way = each->step == Step::writing || each->step == Step::reading;
            const std::uint64_t heard = each->received / messages_per_round;
            if (each->step == Step::lost)
                ++lost;
            else
                rounds = std::min({rounds, each->sent.rounds - (under_way ? 1 : 0), heard});
        }
        std::printf("rank %u: pid=%d rounds=%lu lost=%u resumes=%lu lanes=%lu striped=%lu \n",
                    rank_, getpid(), rounds, lost, all.resumes, all.extra_links, all.striped_bytes);
        std::fflush(stdout);
    }

    Context context_;
    std::uint32_t rank_ = context_.rank();
    std::vector<std::byte> memory_ = std::vector<std::byte>(slot_at(context_.size()));
    Region region_ = context_.expose(memory_);
    Key key_ = region_.key();
    std::vector<std::unique_ptr<Partner>> partners_;
    std::mt19937_64 random_{rank_};
    bool survives_ = false;
    bool only_messages_ = false;
    bool idles_ = false;
    bool stopping_ = false;
};

}  // namespace
}  // namespace ferry::test

int main(int argc, char** argv) try {
    return ferry::test::Traffic({argv + 1, argv + argc}).run() == FERRY_DONE ? 0 : 1;
} catch (const std::exception&) {
    return 1;
}
