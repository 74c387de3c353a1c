#include "examination.hpp"

#include <fmt/format.h>

namespace ferry::checkup {

void Examination::run() noexcept {
    std::optional<Team> team;
    try {
        take_steps(team.emplace());
    } catch (const std::exception& error) {
        update([&] { facts_.unfinished = error.what(); });
    }
    update([&] { progress_.is_over = true; });
    ended_.notify_all();
}

void Examination::take_steps(Team& team) {
    const auto begin = [this](std::string step, double share) {
        update([&] {
            progress_.step = std::move(step);
            progress_.share = share;
        });
    };
    update([&] { progress_.rank = team.rank(); });
    begin("waiting for all ranks to start", 0);
    meet_hosts(team);
    // Ranks start at different times, and all must keep to the earliest deadline.
    time_ =
        Clock::duration(std::ranges::min(team.gather((progress_.deadline - Clock::now()).count())));
    update([&] { progress_.deadline = Clock::now() + time_; });
    begin("dialing every address", 0.1);
    survey(team);

    // Some of the time is kept for the launcher's part.
    const std::vector<Round> rounds = plan_rounds(facts_);
    const Clock::duration for_rounds =
        std::max(time_ - time_for_survey(), Clock::duration()) * 4 / 5;
    for (std::size_t done = 0; done < rounds.size(); ++done) {
        const Round& round = rounds[done];
        begin(round.component.empty() ? "measuring within hosts" : "measuring " + round.component,
              0.3 + 0.7 * double(done) / double(rounds.size()));
        const auto links =
            run_round(team, facts_, round, options_, for_rounds / Clock::rep(rounds.size()));
        update([&] { facts_.links.insert(facts_.links.end(), links.begin(), links.end()); });
    }
}

void Examination::meet_hosts(Team& team) {
    if (team.size() > max_ranks) {
        throw std::runtime_error(
            fmt::format("it takes {} ranks at most; two on each host are enough", max_ranks));
    }
    std::vector<Host> hosts;
    std::map<std::string, int> namesakes;
    std::uint32_t rank = 0;
    for (Host& seen : team.gather(look_around(options_))) {
        auto host = std::ranges::find(hosts, seen.identity, &Host::identity);
        if (host == hosts.end()) {
            if (const int count = ++namesakes[seen.name]; count > 1)
                seen.name += fmt::format("#{}", count);
            host = hosts.insert(host, std::move(seen));
        }
        host->ranks.push_back(rank++);
    }
    if (hosts.size() > max_hosts) {
        throw std::runtime_error(
            fmt::format("it takes {} hosts at most; check them in groups", max_hosts));
    }
    update([&] { facts_.hosts = std::move(hosts); });
}

// A host that is not there takes three seconds to be told from one that drops the connect.
Clock::duration Examination::time_for_survey() const {
    using namespace std::chrono_literals;
    return std::clamp<Clock::duration>(time_ / 8, 4s, 10s);
}

void Examination::survey(Team& team) {
    const std::vector<Host>& hosts = facts_.hosts;
    const auto here =
        std::ranges::find_if(hosts, [&](const Host& host) { return host.ranks[0] == team.rank(); });
    Meeting meeting(team, here == hosts.end() ? std::nullopt : std::optional(options_));

    struct Found {
        std::size_t from;
        std::map<ferry_endpoint*, std::size_t> hosts{};
        std::vector<Path> paths{};
    } found{std::size_t(here - hosts.begin())};
    if (meeting.is_present(team.rank())) {
        std::vector<ferry_endpoint*> peers;
        for (std::size_t step = 1; step < hosts.size(); ++step) {  // Not all the same host first.
            const std::size_t to = (found.from + step) % hosts.size();
            if (!meeting.is_present(hosts[to].ranks[0])) continue;
            found.hosts[peers.emplace_back(meeting.endpoint(hosts[to].ranks[0]).handle())] = to;
        }
        const auto add = [](void* user, const ferry_path* path) {
            Found& all = *static_cast<Found*>(user);
            all.paths.push_back({all.from, all.hosts.at(path->peer), path->address, path->port,
                                 *path->subnet == '\0' ? Path::routed : path->subnet, path->source,
                                 path->state, path->detail});
        };
        const auto time = std::chrono::ceil<std::chrono::milliseconds>(time_for_survey());
        check(ferry_survey(meeting.context().handle(), peers.data(), peers.size(),
                           int(time.count()), add, &found));
    }

    const std::vector<std::string> messages = team.gather(meeting.messages());
    std::vector<Path> paths = team.pool(found.paths);
    update([&] {
        for (Host& host : facts_.hosts) {
            host.has_opened = meeting.is_present(host.ranks[0]);
            host.messages = messages[host.ranks[0]];
        }
        facts_.paths = std::move(paths);
        facts_.is_surveyed = true;
    });
}

Examination::Progress Examination::wait_until(Clock::time_point time) {
    std::unique_lock lock(mutex_);
    ended_.wait_until(lock, time, [this] { return progress_.is_over; });
    return progress_;
}

Facts Examination::facts() {
    const std::lock_guard lock(mutex_);
    return facts_;
}

}  // namespace ferry::checkup
