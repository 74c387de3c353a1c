// What btl_base_log writes, and what becomes of a job whose log cannot be written.
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/un.h>
#include <unistd.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "tests/faults/relay.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/says.hpp"
#include "tests/support/scratch.hpp"

namespace ferry::test {
namespace {

using Json = nlohmann::json;

std::vector<std::string> lines_of(const std::filesystem::path& path) {
    std::vector<std::string> lines;
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) lines.push_back(line);
    return lines;
}

// Two ranks reach each other through relays, which can reset their link.
struct Resettable {
    explicit Resettable(const std::string& log, const std::string& name = "test") : job(2, name) {
        job.open_all({{"btl", "tcp"}, {"btl_base_log", log}});
        for (std::uint32_t rank = 0; rank < 2; ++rank) {
            relays[rank].emplace(job.record(rank), [this](const Relay::Piece& /*piece*/) {
                return resets_next.exchange(false) ? Relay::Verdict::reset : Relay::Verdict::pass;
            });
            job.show(1 - rank, rank, relays[rank]->record());
        }
    }

    bool survives_a_reset() {
        const std::uint64_t resumes = job[1].endpoint(0).counters().resumes;
        if (deliver(job, 1, 0) != FERRY_DONE) return false;
        resets_next = true;
        return deliver(job, 1, 0) == FERRY_DONE && job[1].endpoint(0).counters().resumes > resumes;
    }
    bool closes() { return job.close(1) == FERRY_DONE && job.close(0) == FERRY_DONE; }

    std::atomic<bool> resets_next = false;
    Job job;
    std::array<std::optional<Relay>, 2> relays;
};

}  // namespace

TEST_CASE("a healthy job makes no log") {
    const Scratch folder;
    Resettable ranks(folder.path() / "events");
    CHECK(deliver(ranks.job, 1, 0) == FERRY_DONE);
    CHECK(ranks.closes());
    CHECK(std::filesystem::is_empty(folder.path()));
}

TEST_CASE("a break and its resume are logged while the job runs, with a job's name kept as text") {
    const Scratch folder;
    const std::string name = "../a\"\n\x1b\xff";
    Resettable ranks(folder.path() / "%j-100%%", name);
    REQUIRE(ranks.survives_a_reset());
    const auto path = folder.path() / "_.._a____-100%";
    std::map<std::string, Json> events;
    REQUIRE(eventually([&] {
        for (const std::string& line : lines_of(path)) {
            const Json event = Json::parse(line, nullptr, false);
            if (event.is_object()) events[event["event"]] = event;
        }
        return events.size() == 2;
    }));
    const Json& resume = events.at("resume");
    CHECK(resume["job"] == "../a\"\n\x1b\uFFFD");
    CHECK(resume["peer"] == 1 - resume["rank"].get<int>());
    CHECK((resume["interface"] == "lo" && resume["address"] == "127.0.0.1"));
    CHECK((resume["seconds"].is_number() && events.at("break")["seconds"].is_null()));
    CHECK(resume["cause"].is_string());
    CHECK(ranks.closes());
    CHECK(ranks.job.log(0) + ranks.job.log(1) == "");
}

TEST_CASE("a stranger and a lost peer are logged, after a line that had been cut short") {
    const Scratch folder;
    std::ofstream(folder.path() / "events") << R"({"version":1,"ti)";
    Resettable ranks(folder.path() / "events");
    REQUIRE(deliver(ranks.job, 1, 0) == FERRY_DONE);
    const Descriptor stranger = connect_to(route_to(ranks.job.record(0)));
    REQUIRE_FALSE(send_whole(stranger, std::as_bytes(std::span("GET / HTTP/1.1\r\n")), {}));
    REQUIRE(eventually([&] { return lines_of(folder.path() / "events").size() == 2; }));
    ranks.job[0].endpoint(1).abandon();
    REQUIRE(ranks.job.run_until(0, [&] { return ranks.job[0].endpoint(1).connect() < 0; }));
    REQUIRE(eventually([&] { return lines_of(folder.path() / "events").size() >= 3; }));

    const std::vector<std::string> lines = lines_of(folder.path() / "events");
    const Json refusal = Json::parse(lines[1]);
    CHECK((refusal["event"] == "refusal" && refusal["peer"].is_null() &&
           refusal["peer_address"] == "127.0.0.1"));
    CHECK(eventually([&] {
        return std::ranges::any_of(lines_of(folder.path() / "events"), [](const std::string& line) {
            return line.find(R"("event":"peer_lost","job":"test","batch_job":null,"rank":0)") !=
                   std::string::npos;
        });
    }));
}

TEST_CASE("a log that hangs holds up neither the job nor its close") {
    const Scratch folder;
    const auto path = folder.path() / "events";
    const Descriptor holder =
        Descriptor::open([&] { return open(path.c_str(), O_RDWR | O_CREAT, 0600); });
    const struct flock whole { .l_type = F_WRLCK };
    REQUIRE(fcntl(holder.get(), F_OFD_SETLK, &whole) == 0);
    Resettable ranks(path);
    for (int i = 0; i < 3; ++i) REQUIRE(ranks.survives_a_reset());
    const auto is_waiter = [](const std::string& line) {
        return line.find("-> OFDLCK") != std::string::npos;
    };
    CHECK(eventually([&] { return std::ranges::any_of(lines_of("/proc/locks"), is_waiter); }));
    CHECK(ranks.closes());
    CHECK(lines_of(path).empty());
}

TEST_CASE("a log that cannot be written gets one line for the host, and the job goes on") {
    const Scratch folder;
    const bool is_full = GENERATE(true, false);
    const std::string path = is_full ? "/dev/full" : folder.path() / "missing/events";
    const char* error = is_full ? "No space left on device" : "No such file or directory";
    Resettable ranks(path, "job" + std::to_string(getpid()));
    for (int i = 0; i < 2; ++i) REQUIRE(ranks.survives_a_reset());
    const auto said = [&] { return ranks.job.log(0) + ranks.job.log(1); };
    REQUIRE(eventually([&] { return !said().empty(); }));
    CHECK((says(said(), "log-unwritable") && std::ranges::count(said(), '\n') == 1));
    CHECK_THAT(said(), Contains(path) && Contains(error));
}

TEST_CASE("a percent sign that stands for nothing is refused by name") {
    Job job(1);
    CHECK_THROWS(job.open(0, {{"btl_base_log", GENERATE(as<std::string>(), "a-%x", "a-%")}}));
    CHECK(says(job.log(0), "log-placeholder"));
}

TEST_CASE("events reach the socket of syslog") {
    CHECK(in_child([] {
        // The child has a /dev of its own, so that the machine's log hears nothing.
        if ((unshare(CLONE_NEWNS) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) ||
            mount("", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
            mount("", "/dev", "tmpfs", 0, nullptr) != 0)
            return false;
        const Descriptor daemon = Descriptor::open([] { return socket(AF_UNIX, SOCK_DGRAM, 0); });
        const sockaddr_un name{AF_UNIX, "/dev/log"};
        if (bind(daemon.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0)
            return false;
        alarm(120);
        Resettable ranks("Syslog");
        std::string heard(4096, '\0');
        return ranks.survives_a_reset() && recv(daemon.get(), heard.data(), heard.size(), 0) > 0 &&
               heard.starts_with("<12>") &&
               heard.find(R"(ferry: {"version":1,)") != std::string::npos;
    }));
}

}  // namespace ferry::test
