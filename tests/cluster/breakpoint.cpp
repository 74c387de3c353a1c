// Rank 1 stops itself as soon as it has opened, and only then does rank 0 send to it.
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <ferry/ferry.hpp>
#include <filesystem>
#include <fstream>
#include <thread>

namespace {

bool is_stopped(const std::filesystem::path& pid_file) {
    std::string pid;
    std::string word;
    std::ifstream(pid_file) >> pid;
    return std::ifstream("/proc/" + pid + "/stat") >> word >> word >> word && word == "T";
}

}  // namespace

int main() try {
    const std::filesystem::path pid_file = std::getenv("FERRY_TEST_STOP") + std::string(".pid");
    ferry::Context context;
    if (context.rank() == 1) {
        bool has_come = false;
        context.on_message(0, [&](ferry::Endpoint, ferry::Bytes) { has_come = true; });
        std::printf("rank 1: pid=%d \n", getpid());
        std::fflush(stdout);
        std::ofstream(pid_file) << getpid();
        std::raise(SIGSTOP);
        return context.wait_until([&] { return has_come; });
    }
    while (!is_stopped(pid_file)) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    ferry::check(context.send(context.endpoint(1), 0, {}));
    std::printf("sent over %s\n", context.endpoint(1).counters().component);
    return ferry::check(context.close());
} catch (const std::exception&) {
    return 1;
}
