// A job of several contexts in the test's own process, joined through the door for a host's modex.
#pragma once

#include <ferry/ferry.hpp>

#include <functional>
#include <map>
#include <mutex>
#include <optional>

namespace ferry::test {

using Settings = std::vector<Setting>;
using RecordBytes = std::vector<std::byte>;

/// Waits for a condition that other threads bring about. False only after far too long.
bool eventually(const std::function<bool()>& holds);

/// Forks, and returns what `holds` gave in the child.
bool in_child(const std::function<bool()>& holds);

class Job {
public:
    explicit Job(std::uint32_t size, std::string name = "test");
    Job(const Job&) = delete;
    Job& operator=(const Job&) = delete;
    ~Job();

    /// Unless the settings say otherwise, the rank listens on loopback only.
    Context& open(std::uint32_t rank, const Settings& settings = {}, Options options = {});
    void open_all(const Settings& settings = {});
    Status close(std::uint32_t rank);
    Context& operator[](std::uint32_t rank) { return ranks_.at(rank).context.value(); }

    /// Polls every open rank, or just one, until the condition holds. False after far too long.
    bool run_until(const std::function<bool()>& holds);
    bool run_until(std::uint32_t rank, const std::function<bool()>& holds);

    /// All that the rank has logged so far.
    std::string log(std::uint32_t rank);
    /// From now on the rank is opened without a sink, and logs to stderr.
    void log_to_stderr(std::uint32_t rank) { ranks_.at(rank).logs_to_stderr = true; }

    RecordBytes record(std::uint32_t rank);
    /// What `viewer` is given when it looks `rank` up, in place of what was published.
    void show(std::uint32_t viewer, std::uint32_t rank, RecordBytes record,
              const std::string& job = "");
    /// The viewer's lookups of the rank go unanswered until they are released.
    void hold(std::uint32_t viewer, std::uint32_t rank);
    void release(std::uint32_t viewer, std::uint32_t rank);
    std::size_t lookups(std::uint32_t viewer, std::uint32_t rank, const std::string& job = "");

    /// What the modex tells the ranks that are opened from now on. 0 means that it is not known.
    std::uint32_t local_size = 0;

private:
    struct View {
        std::optional<RecordBytes> shown;
        bool held = false;
        std::vector<ferry_lookup*> waiting;
        std::size_t lookups = 0;
    };
    struct Rank {
        Job* job = nullptr;
        std::optional<RecordBytes> record;
        std::map<std::pair<std::string, std::uint32_t>, View> views;
        std::string log;
        bool logs_to_stderr = false;
        std::optional<Context> context;
    };

    View& view(std::uint32_t viewer, std::uint32_t rank, const std::string& job = "");
    void answer(View& view, const std::string& job, std::uint32_t rank);

    std::string name_;
    std::mutex mutex_;
    std::vector<Rank> ranks_;
};

/// Checks that the messages on a tag are numbers 0, 1, 2... of a series, each once and in order.
class Series {
public:
    static constexpr Tag tag = 7;
    using SizeOf = std::function<std::size_t(std::uint64_t)>;

    Series(Context& receiver, SizeOf size_of);
    explicit Series(Context& receiver);

    /// Sends the next messages until `total` have gone or one cannot. Returns the last status.
    Status send(Endpoint to, std::uint64_t total);
    [[nodiscard]] std::uint64_t sent() const { return sent_; }
    [[nodiscard]] std::uint64_t received() const { return received_; }
    [[nodiscard]] std::uint64_t wrong() const { return wrong_; }

private:
    SizeOf size_of_;
    std::uint64_t sent_ = 0;
    std::atomic<std::uint64_t> received_ = 0;
    std::atomic<std::uint64_t> wrong_ = 0;
};

/// Sends one message from rank to rank, and returns FERRY_DONE once it has arrived, or the error.
Status deliver(Job& job, std::uint32_t from, std::uint32_t to);

}  // namespace ferry::test
