#include "trial.hpp"

#include <cstring>
#include <deque>

namespace ferry::checkup {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

// Enough for a path that must first be found to drop large packets.
constexpr Clock::duration longest_patience = 6s;
// Longer gives steadier figures, and there are two slots for each host.
constexpr Clock::duration longest_slot = 100ms;
constexpr std::size_t first_put = std::size_t{16} * 1024;
constexpr std::size_t largest_put = std::size_t{4} << 20;
constexpr int round_trips = 20;
constexpr Tag key_tag = 1;

// A link within a host goes from its first rank to its second.
std::uint32_t origin_of(const Facts& facts, const Link& link) {
    return facts.hosts[link.from].ranks[0];
}
std::uint32_t target_of(const Facts& facts, const Link& link) {
    return facts.hosts[link.to].ranks[link.from == link.to ? 1 : 0];
}

std::optional<Options> options_for(std::uint32_t rank, const Facts& facts, const Round& round,
                                   Options options, Clock::duration patience) {
    const auto bout = std::ranges::find_if(round.bouts, [&](const Round::Bout& each) {
        return origin_of(facts, each.link) == rank || target_of(facts, each.link) == rank;
    });
    if (bout == round.bouts.end()) return std::nullopt;
    const std::size_t host = origin_of(facts, bout->link) == rank ? bout->link.from : bout->link.to;
    // The last setting of a name wins.
    std::vector<Setting>& settings = options.settings;
    for (const char* timeout : {"btl_base_connect_timeout", "btl_base_outage_timeout"})
        settings.push_back({timeout, std::to_string(Seconds(patience).count())});
    if (!round.component.empty()) settings.push_back({"btl", round.component});
    if (round.addresses.contains(host)) {
        settings.push_back({"btl_tcp_if_include", round.addresses.at(host)});
        settings.push_back({"btl_tcp_if_exclude", ""});
    }
    return options;
}

class Trial {
public:
    Trial(Team& team, std::optional<Options> options)
        : rank_(team.rank()), meeting_(team, std::move(options)) {
        if (!meeting_.is_present(rank_)) return;
        memory_.resize(2 * largest_put);
        region_ = meeting_.context().expose(std::span(memory_).first(largest_put));
        own_key_ = region_.key();
        meeting_.context().on_message(key_tag, [this](Endpoint source, Bytes bytes) {
            std::memcpy(&keys_[source.handle()], bytes.data(), std::min(bytes.size(), sizeof(Key)));
        });
        meeting_.context().on_end([this](Endpoint lost, Status /*status*/, std::string_view why) {
            losses_[lost.handle()] = why;
        });
    }

    /// Trades keys with each of them.
    void greet(const std::vector<std::uint32_t>& partners, Clock::time_point deadline) {
        std::vector<ferry_endpoint*> awaited;
        for (const std::uint32_t partner : partners) {
            if (!can_meet(partner)) continue;
            Endpoint peer = meeting_.endpoint(partner);
            peer.send(key_tag, bytes_of(own_key_), {}, requests_.emplace_back());
            awaited.push_back(peer.handle());
        }
        if (awaited.empty()) return;
        wait(deadline, [&] {
            return std::ranges::all_of(awaited, [&](ferry_endpoint* peer) {
                return keys_.contains(peer) || losses_.contains(peer);
            });
        });
    }

    /// All ranks return from this together.
    void compare_notes(Team& team) {
        refusals_ = team.gather(meeting_.is_present(rank_) ? "" : meeting_.messages());
    }

    /// From `start` until `end`. What is under way then has until the deadline.
    void measure(Link& link, std::uint32_t partner, Clock::time_point start, Clock::time_point end,
                 Clock::time_point deadline) {
        if (!can_meet(partner)) {
            const bool is_here = !meeting_.is_present(rank_);
            link.unopened = is_here ? link.from : link.to;
            link.detail = refusals_[is_here ? rank_ : partner];
            return;
        }
        Endpoint peer = meeting_.endpoint(partner);
        link.works = keys_.contains(peer.handle());
        if (link.works) wait(start, [] { return false; });
        if (link.works && Clock::now() < end)
            link.works =
                time_gets(link, peer, end, deadline) && time_puts(link, peer, end, deadline);

        const ferry_counters counters = peer.counters();
        if (*counters.component != '\0') link.component = counters.component;
        if (link.works) {
            link.detail = counters.limitation == nullptr ? "" : counters.limitation;
        } else {
            link.detail = losses_.contains(peer.handle()) ? losses_[peer.handle()] : "timed out";
        }
    }

    /// Serves the others' transfers.
    void stay_until(Clock::time_point end) {
        if (meeting_.is_present(rank_)) wait(end, [] { return false; });
    }

private:
    [[nodiscard]] bool can_meet(std::uint32_t partner) const {
        return meeting_.is_present(rank_) && meeting_.is_present(partner);
    }

    template <typename Condition>
    void wait(Clock::time_point deadline, Condition holds) {
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
        meeting_.context().wait_until(holds, std::max(left, 0ms));
    }

    // Nothing if it has failed, or is still under way at the deadline.
    template <typename Start>
    std::optional<Seconds> timed(Clock::time_point deadline, Start start) {
        Request& request = requests_.emplace_back();
        const Clock::time_point begun = Clock::now();
        start(request);
        wait(deadline, [&] { return request.finished(); });
        if (request.status() != FERRY_DONE) return std::nullopt;
        requests_.pop_back();
        return Clock::now() - begun;
    }

    bool time_gets(Link& link, Endpoint peer, Clock::time_point end, Clock::time_point deadline) {
        const Clock::time_point enough = end - (end - Clock::now()) * 3 / 4;
        Seconds least = Seconds::max();
        for (int trip = 0; trip == 0 || (trip < round_trips && Clock::now() < enough); ++trip) {
            const auto took = timed(deadline, [&](Request& request) {
                peer.get(std::span(memory_).last(8), keys_[peer.handle()], 0, request);
            });
            if (!took) return false;
            least = std::min(least, *took);
        }
        link.latency = least.count() / 2 * 1e6;
        return true;
    }

    // Puts double while they are short beside the slot. Only those of the last size count.
    bool time_puts(Link& link, Endpoint peer, Clock::time_point end, Clock::time_point deadline) {
        const Seconds slot = end - Clock::now();
        // Over a long distance, the slot would show the round trip and not the link.
        if (Seconds(2e-6 * link.latency) > slot / 32) return true;
        double bits = 0;
        Seconds time{};
        for (std::size_t size = first_put;;) {
            const auto took = timed(deadline, [&](Request& request) {
                peer.put(Bytes(memory_).last(size), keys_[peer.handle()], 0, request);
            });
            if (!took) return false;
            bits += 8 * double(size);
            time += *took;
            link.gigabits = bits / time.count() / 1e9;
            if (Clock::now() + *took >= end) return true;
            if (size == largest_put || *took > slot / 8) continue;
            size *= 2;
            bits = 0;
            time = {};
        }
    }

    // Closing the context finishes requests and runs handlers, so these come before it.
    const std::uint32_t rank_;
    std::vector<std::byte> memory_;
    Key own_key_{};
    std::deque<Request> requests_;
    std::map<ferry_endpoint*, Key> keys_;
    std::map<ferry_endpoint*, std::string> losses_;
    std::vector<std::string> refusals_;  // By rank, why ferry did not open.
    Meeting meeting_;
    Region region_;
};

}  // namespace

// A quarter each of the time is for stragglers and for the slots, and the rest for connecting.
std::vector<Link> run_round(Team& team, const Facts& facts, const Round& round,
                            const Options& options, Clock::duration time) {
    const Clock::duration patience = std::clamp<Clock::duration>(time / 2, 100ms, longest_patience);
    const auto slots = Clock::rep(round.slots);
    const Clock::duration slot = std::min(time / 4 / slots, longest_slot);
    std::vector<Round::Bout> own;
    std::vector<std::uint32_t> partners;
    for (const Round::Bout& bout : round.bouts) {
        if (origin_of(facts, bout.link) == team.rank()) {
            own.push_back(bout);
            partners.push_back(target_of(facts, bout.link));
        } else if (bout.link.from == bout.link.to && target_of(facts, bout.link) == team.rank()) {
            partners.push_back(origin_of(facts, bout.link));
        }
    }

    Trial trial(team, options_for(team.rank(), facts, round, options, patience));
    trial.greet(partners, Clock::now() + patience + patience / 8);
    trial.compare_notes(team);  // From which every host counts the slots.
    const Clock::time_point start = Clock::now();
    const Clock::time_point end = start + slot * slots;
    std::vector<Link> links;
    for (auto& [link, number] : own) {
        const Clock::time_point turn = start + slot * Clock::rep(number);
        trial.measure(link, target_of(facts, link), turn, turn + slot, end + patience / 3);
        links.push_back(link);
    }
    trial.stay_until(end);
    return team.pool(links);
}

}  // namespace ferry::checkup
