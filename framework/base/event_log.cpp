#include "framework/base/event_log.hpp"

#include <fcntl.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include <ferry/component.hpp>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "framework/base/strings.hpp"

namespace ferry {
namespace {

using Json = nlohmann::ordered_json;

constexpr int format_version = 1;
constexpr std::string_view to_syslog = "syslog";
// While the disk hangs, lines beyond this many are dropped.
constexpr std::size_t most_waiting_lines = 2 * EventLimiter::lines_in_full;
constexpr std::chrono::milliseconds disk_timeout{250};

constexpr std::array names{"break",    "resume",         "link_lost", "link_returned",
                           "fallback", "fallback_ended", "refusal",   "peer_lost"};

// An admin knows a job by the batch system's number.
std::string batch_job() {
    for (const char* name : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"}) {
        if (const char* value = std::getenv(name)) return value;
    }
    return "";
}

std::string as_file_name(std::string text) {
    const auto is_odd = [](unsigned char each) {
        return each != '-' && each != '.' && std::isalnum(each) == 0;
    };
    std::ranges::replace_if(text, is_odd, '_');
    return text.starts_with('.') ? "_" + text : text;
}

// Null if it is no network interface.
Json has_carrier(const std::string& interface) {
    ifreq request{};
    interface.copy(request.ifr_name, sizeof request.ifr_name - 1);
    const Descriptor any =
        Descriptor::open([] { return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0); });
    return ioctl(any.get(), SIOCGIFFLAGS, &request) == 0
               ? Json((request.ifr_flags & IFF_RUNNING) != 0)
               : Json();
}

// The lock keeps the hosts that share a file over NFS from overwriting each other's lines. A line
// that a full disk has cut short is ended first, so that it spoils no other.
std::error_code append(const std::string& path, std::string line) {
    // Not within Descriptor::open, whose lock a hung disk would keep from the other threads.
    const int number = open(path.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY, 0666);
    if (number < 0) return last_error();
    const Descriptor file = Descriptor::open([number] { return number; });
    const struct flock whole { .l_type = F_WRLCK };
    fcntl(file.get(), F_OFD_SETLKW, &whole);
    char last = '\n';
    if (pread(file.get(), &last, 1, lseek(file.get(), 0, SEEK_END) - 1) == 1 && last != '\n')
        line.insert(0, "\n");
    const ssize_t written = ::write(file.get(), line.data(), line.size());
    if (written < 0) return last_error();
    return std::size_t(written) == line.size() ? std::error_code()
                                               : make_error_code(std::errc::no_space_on_device);
}

}  // namespace

struct EventLog::Writer {
    [[nodiscard]] std::string line_for(const Event& event) const {
        const auto or_null = [](const std::string& text) {
            return text.empty() ? Json() : Json(text);
        };
        const auto milliseconds =
            std::chrono::round<std::chrono::milliseconds>(event.lasted.value_or(Duration()));
        const Json line{
            {"version", format_version},
            {"time", timestamp(event.time)},
            {"event", names.at(std::size_t(event.kind))},
            {"job", origin.job},
            {"batch_job", or_null(batch)},
            {"rank", origin.rank},
            {"host", origin.host},
            {"peer", event.peer ? Json(*event.peer) : Json()},
            {"peer_host", or_null(event.peer_host)},
            {"component", or_null(event.link.component)},
            {"interface", or_null(event.link.interface)},
            {"carrier", has_carrier(event.link.interface)},
            {"address", or_null(event.link.address)},
            {"peer_address", or_null(event.link.peer_address)},
            {"cause", or_null(event.cause)},
            {"stalled", event.is_stall},
            {"seconds", event.lasted ? Json(double(milliseconds.count()) / 1000) : Json()},
            {"count", event.count}};
        return line.dump(-1, ' ', true, Json::error_handler_t::replace);
    }

    void write(const Event& event) {
        if (destination == to_syslog)
            return syslog(LOG_USER | LOG_WARNING, "ferry: %s", line_for(event).c_str());
        fail_if(append(destination, line_for(event) + "\n"));
    }

    // So that a wrong path shows before the first fault has been lost to it.
    void check_destination() {
        if (destination == to_syslog || access(destination.c_str(), R_OK | W_OK) == 0) return;
        if (errno != ENOENT ||
            access(std::filesystem::path(destination).parent_path().c_str(), W_OK | X_OK) != 0)
            fail_if(last_error());
    }

    void fail_if(std::error_code error) {
        const std::lock_guard lock(mutex);
        if (error && on_failure) std::exchange(on_failure, nullptr)(destination, error);
    }

    std::string destination;
    Origin origin;
    OnFailure on_failure;
    std::string batch = batch_job();
    std::mutex mutex{};  // For `on_failure`, which is cleared when the log ends.
};

std::optional<std::string> EventLog::destination_of(std::string_view setting,
                                                    const Origin& origin) {
    if (lower_case(setting) == to_syslog) return std::string(to_syslog);
    const std::map<char, std::string> values{
        {'j', as_file_name(batch_job().empty() ? origin.job : batch_job())},
        {'h', as_file_name(origin.host)},
        {'r', std::to_string(origin.rank)},
        {'u', std::to_string(getuid())},
        {'%', "%"}};
    std::string path;
    for (std::size_t at = 0; at < setting.size(); ++at) {
        if (setting[at] != '%') {
            path += setting[at];
            continue;
        }
        const auto value = ++at < setting.size() ? values.find(setting[at]) : values.end();
        if (value == values.end()) return std::nullopt;
        path += value->second;
    }
    return std::filesystem::absolute(path);  // The program may change its folder.
}

EventLog::EventLog(std::string destination, Origin origin, OnFailure on_failure)
    : writer_(new Writer{std::move(destination), std::move(origin), std::move(on_failure)}) {
    thread_.run([writer = writer_] { writer->check_destination(); });
}

EventLog::~EventLog() {
    try {
        for (Event& sum : limiter_.take_rest()) write(std::move(sum));
    } catch (const std::bad_alloc&) {
        // The lines that came before them still tell of the fault.
    }
    drain();
    thread_.abandon();
    const std::lock_guard lock(writer_->mutex);
    writer_->on_failure = nullptr;
}

void EventLog::record(Event event) noexcept try {
    std::unique_lock lock(mutex_);
    std::optional<Event> line = limiter_.admit(std::move(event), Clock::now());
    lock.unlock();
    if (line) write(std::move(*line));
} catch (const std::bad_alloc&) {
    // Without memory, there is no way left to report anything.
}

void EventLog::write(Event event) {
    if (thread_.backlog() < most_waiting_lines)
        thread_.run([writer = writer_, event = std::move(event)] { writer->write(event); });
}

void EventLog::drain() noexcept {
    const bool is_stuck = is_stuck_.load(std::memory_order_relaxed);
    is_stuck_.store(!thread_.finish_within(is_stuck ? std::chrono::milliseconds(0) : disk_timeout),
                    std::memory_order_relaxed);
}

}  // namespace ferry
