#include "tests/support/job.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "tests/support/pattern.hpp"

namespace ferry::test {
namespace {

// No test measures with this. It only turns a hang into a failure.
constexpr std::chrono::seconds far_too_long{90};

bool repeat_until(const std::function<bool()>& holds, const std::function<void()>& step) {
    const auto deadline = std::chrono::steady_clock::now() + far_too_long;
    while (!holds()) {
        if (std::chrono::steady_clock::now() > deadline) return false;
        step();
    }
    return true;
}

}  // namespace

bool eventually(const std::function<bool()>& holds) {
    return repeat_until(holds, [] { std::this_thread::sleep_for(std::chrono::microseconds(200)); });
}

bool in_child(const std::function<bool()>& holds) {
    const pid_t child = fork();
    if (child == 0) _exit(holds() ? 0 : 1);
    int status = -1;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    return status == 0;
}

Job::Job(std::uint32_t size, std::string name) : name_(std::move(name)), ranks_(size) {
    for (Rank& rank : ranks_) rank.job = this;
}

// Lookups that are still held are answered after the close, which ferry has to put up with.
Job::~Job() {
    for (Rank& rank : ranks_) rank.context.reset();
    for (Rank& rank : ranks_) {
        for (auto& [name, seen] : rank.views) answer(seen, name.first, name.second);
    }
}

Context& Job::open(std::uint32_t rank, const Settings& settings, Options options) {
    const ferry_modex modex{
        .job = name_.c_str(),
        .rank = rank,
        .size = std::uint32_t(ranks_.size()),
        .local_size = local_size,
        .user = &ranks_.at(rank),
        .publish =
            [](void* user, const void* record, std::size_t size) {
                Rank& self = *static_cast<Rank*>(user);
                const std::lock_guard lock(self.job->mutex_);
                const auto* bytes = static_cast<const std::byte*>(record);
                self.record.emplace(bytes, bytes + size);
                return 0;
            },
        .lookup =
            [](void* user, const char* job, std::uint32_t other, ferry_lookup* lookup) {
                Rank& self = *static_cast<Rank*>(user);
                const std::lock_guard lock(self.job->mutex_);
                View& seen = self.views[{job, other}];
                ++seen.lookups;
                seen.waiting.push_back(lookup);
                if (!seen.held) self.job->answer(seen, job, other);
            },
    };
    options.modex = &modex;
    options.settings = settings;
    const auto is_filter = [](const auto& each) { return each.name.starts_with("btl_tcp_if_"); };
    if (std::none_of(settings.begin(), settings.end(), is_filter)) {
        options.settings.push_back({"btl_tcp_if_include", "127.0.0.1"});
    }
    if (!ranks_[rank].logs_to_stderr) {
        options.log_user = &ranks_[rank];
        options.log = [](void* user, const char* text) {
            Rank& self = *static_cast<Rank*>(user);
            const std::lock_guard lock(self.job->mutex_);
            self.log += text;
        };
    }
    return ranks_[rank].context.emplace(options);
}

void Job::open_all(const Settings& settings) {
    for (std::uint32_t rank = 0; rank < ranks_.size(); ++rank) open(rank, settings);
}

Status Job::close(std::uint32_t rank) {
    const Status status = (*this)[rank].close();
    ranks_[rank].context.reset();
    return status;
}

bool Job::run_until(const std::function<bool()>& holds) {
    return repeat_until(holds, [this] {
        for (Rank& rank : ranks_) {
            if (rank.context) rank.context->progress();
        }
    });
}

bool Job::run_until(std::uint32_t rank, const std::function<bool()>& holds) {
    return repeat_until(holds, [&] { (*this)[rank].wait(std::chrono::milliseconds(1)); });
}

std::string Job::log(std::uint32_t rank) {
    const std::lock_guard lock(mutex_);
    return ranks_.at(rank).log;
}

RecordBytes Job::record(std::uint32_t rank) {
    const std::lock_guard lock(mutex_);
    return ranks_.at(rank).record.value();
}

void Job::show(std::uint32_t viewer, std::uint32_t rank, RecordBytes record,
               const std::string& job) {
    const std::lock_guard lock(mutex_);
    view(viewer, rank, job).shown = std::move(record);
}

void Job::hold(std::uint32_t viewer, std::uint32_t rank) {
    const std::lock_guard lock(mutex_);
    view(viewer, rank).held = true;
}

void Job::release(std::uint32_t viewer, std::uint32_t rank) {
    const std::lock_guard lock(mutex_);
    view(viewer, rank).held = false;
    answer(view(viewer, rank), name_, rank);
}

std::size_t Job::lookups(std::uint32_t viewer, std::uint32_t rank, const std::string& job) {
    const std::lock_guard lock(mutex_);
    return view(viewer, rank, job).lookups;
}

Job::View& Job::view(std::uint32_t viewer, std::uint32_t rank, const std::string& job) {
    return ranks_.at(viewer).views[{job.empty() ? name_ : job, rank}];
}

void Job::answer(View& view, const std::string& job, std::uint32_t rank) {
    std::optional<RecordBytes> record = view.shown;
    if (!record && job == name_ && rank < ranks_.size()) record = ranks_[rank].record;
    for (ferry_lookup* lookup : std::exchange(view.waiting, {})) {
        ferry_lookup_answer(lookup, record ? record->data() : nullptr, record ? record->size() : 0);
    }
}

Series::Series(Context& receiver, SizeOf size_of) : size_of_(std::move(size_of)) {
    receiver.on_message(tag, [this](Endpoint /*source*/, Bytes bytes) {
        if (!matches(bytes, size_of_(received_), received_)) ++wrong_;
        ++received_;
    });
}

Series::Series(Context& receiver)
    : Series(receiver, [](std::uint64_t number) { return mixed_size(number); }) {}

Status Series::send(Endpoint to, std::uint64_t total) {
    for (; sent_ < total; ++sent_) {
        const Status status = to.send(tag, pattern(size_of_(sent_), sent_));
        if (status != FERRY_DONE) return status;
    }
    return FERRY_DONE;
}

Status deliver(Job& job, std::uint32_t from, std::uint32_t to) {
    constexpr Tag tag = 255;
    const auto arrived = std::make_shared<bool>(false);
    job[to].on_message(tag, [arrived](Endpoint /*source*/, Bytes /*bytes*/) { *arrived = true; });
    Endpoint peer = job[from].endpoint(to);
    Request request;
    peer.send(tag, {}, {}, request);
    job.run_until([&] { return request.finished() && (*arrived || peer.connect() < 0); });
    return *arrived ? FERRY_DONE : peer.connect();
}

}  // namespace ferry::test
