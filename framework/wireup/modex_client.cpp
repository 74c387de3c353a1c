#include "framework/wireup/modex_client.hpp"

#include <algorithm>
#include <future>

struct ferry_lookup {
    ferry::modex::Modex::Answer answer;
};

namespace ferry::wireup {
namespace {

using namespace std::chrono_literals;

// How long a rank with a notice waits to learn whether another rank has printed it. After this it
// prints the notice anyway.
constexpr Duration other_ranks_timeout = 10s;

class HostModex final : public modex::Modex {
public:
    HostModex(const ferry_modex& host, std::string topology) : host_(host) {
        membership_ = {host.job, host.rank, host.size, host.local_size, std::move(topology)};
    }

    void publish(Bytes record) override {
        if (const int status = host_.publish(host_.user, record.data(), record.size())) {
            throw modex::Failure("publish returned " + std::to_string(status));
        }
    }
    void look_up(const std::string& job, std::uint32_t rank, Answer answer) override {
        host_.lookup(host_.user, job.c_str(), rank, new ferry_lookup{std::move(answer)});
    }

private:
    ferry_modex host_;
};

class NoModex final : public modex::Modex {
public:
    NoModex(const Name& self, const ferry_options& options) {
        membership_ = {self.job, self.rank, std::max(options.size, self.rank + 1),
                       options.local_size};
    }

    void publish(Bytes /*record*/) override {}
    void look_up(const std::string& /*job*/, std::uint32_t /*rank*/, Answer answer) override {
        answer({});
    }
};

[[noreturn]] void throw_bad_launch(const modex::Failure& failure, Log& log) {
    log.say(help::render("modex-failed", {{"error", failure.what()}}));
    throw Error(FERRY_BAD_LAUNCH);
}

std::unique_ptr<modex::Modex> join(const ferry_modex* own, bool in_runtime, Log& log) try {
    if (own != nullptr)
        return std::make_unique<HostModex>(*own, in_runtime ? modex::topology_from_runtime() : "");
    if (const auto launch = modex::foreign_launch()) {
        const bool slurm = launch->launcher == modex::ForeignLaunch::Launcher::slurm;
        const char* topic = slurm ? "srun-without-pmix" : "launcher-without-pmix";
        if (launch->first) log.say(help::render(topic, {{"size", launch->size}}));
        throw Error(FERRY_BAD_LAUNCH);
    }
    return modex::join_launcher(in_runtime);
} catch (const modex::Failure& failure) {
    throw_bad_launch(failure, log);
}

// A message's first line says what happened. The rest may have details of the host.
std::uint64_t digest_of(const help::Text& notice) {
    return std::hash<std::string>()(notice.str().substr(0, notice.str().find('\n')));
}

}  // namespace

ModexClient::ModexClient(const ferry_options& options,
                         const std::optional<net::ContactAddress>& address, Log& log)
    : log_(log),
      has_modex_(!address),
      runtime_commits_((options.flags & FERRY_SHARES_LAUNCHER) != 0),
      modex_(address ? std::make_unique<NoModex>(address->name(), options)
                     : join(options.modex, runtime_commits_, log)) {}

// Each rank prints an error, since it may be the first to exit.
void ModexClient::print_once_per_host(const mca::Notices& notices) {
    const std::uint64_t job = std::hash<std::string>()(local_job_name(self()));
    for (const help::Text& notice : notices.texts()) {
        HostFlag& flag = printed_.emplace_back(digest_of(notice) + job, 'n');
        if (notices.status() != FERRY_DONE || flag.try_hold() || !flag.is_set()) log_.say(notice);
    }
    log_.drain();
}

// A record lists the notices that are already out, so a rank need only ask rank 0, and then its
// neighbour in case the fault is in one part of the job. No rank can exit, and so have the launcher
// kill the others, before the reason has been printed.
void ModexClient::publish(net::ModexRecord record, const mca::Notices& notices) {
    if (!has_modex_) return print_once_per_host(notices);
    std::vector<help::Text> unprinted = notices.texts();
    for (const help::Text& notice : unprinted) record.notices.push_back(digest_of(notice));

    const std::uint32_t rank = membership().rank;
    const Time deadline = Clock::now() + other_ranks_timeout;
    for (const std::uint32_t other : {0U, rank - 1}) {
        if (rank == 0 || unprinted.empty()) break;
        const auto theirs = fetch({{membership().job, other}}, deadline)[0];
        std::erase_if(unprinted, [&](const help::Text& notice) {
            return theirs && std::ranges::count(theirs->notices, digest_of(notice)) > 0;
        });
    }
    for (const help::Text& notice : unprinted) log_.say(notice);
    log_.drain();
    try {
        modex_->publish(record.encode());
        // Other ranks wait to hear of notices before they let the runtime go on to its commit.
        if (!runtime_commits_ || !record.notices.empty()) modex_->commit();
    } catch (const modex::Failure& failure) {
        throw_bad_launch(failure, log_);
    }
}

std::vector<ModexClient::Fetched> ModexClient::fetch(const std::vector<Name>& names,
                                                     Time deadline) {
    std::vector<Fetched> records(names.size());
    std::vector<std::future<Fetched>> answers(names.size());
    for (;;) {
        const Time round_ends = std::min(Clock::now() + 10ms, deadline);
        for (std::size_t i = 0; i < names.size(); ++i) {
            if (records[i] || answers[i].valid()) continue;
            const auto promise = std::make_shared<std::promise<Fetched>>();
            answers[i] = promise->get_future();
            look_up(names[i], [promise](Bytes bytes) {
                promise->set_value(net::ModexRecord::decode(bytes));
            });
        }
        for (std::size_t i = 0; i < names.size(); ++i) {
            if (!records[i] && answers[i].wait_until(round_ends) == std::future_status::ready)
                records[i] = answers[i].get();
        }
        if (std::ranges::all_of(records, &Fetched::has_value) || round_ends == deadline)
            return records;
        std::this_thread::sleep_until(round_ends);
    }
}

void ModexClient::look_up(const Name& name, modex::Modex::Answer answer) {
    lookup_thread_.run(
        [this, name, answer = std::move(answer)] { modex_->look_up(name.job, name.rank, answer); });
}

void ModexClient::inquire_about(const std::string& job, std::function<void(std::uint32_t)> joined) {
    lookup_thread_.run([this, job, joined = std::move(joined)] {
        if (const std::uint32_t size = modex_->size_if_joined(job)) joined(size);
    });
}

void answer_lookup(ferry_lookup* lookup, Bytes record) {
    std::unique_ptr<ferry_lookup>(lookup)->answer(record);
}

}  // namespace ferry::wireup
