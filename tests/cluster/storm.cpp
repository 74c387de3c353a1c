// `storm PEERS`: that many contexts, in a few processes, dial rank 0 at once over loopback TCP, and
// each has a message answered. Prints how long that took, and what an idle peer costs rank 0.
//
// `storm PEERS DESCRIPTORS` limits rank 0 to so many. It then also sends to all at once, three
// times, and checks their echoes.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <deque>
#include <ferry/ferry.hpp>
#include <fstream>
#include <thread>

#include "tests/support/pattern.hpp"

namespace {

using namespace ferry;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::uint32_t max_peers = 10'000;
constexpr std::uint32_t peers_per_process = 250;  // They fit a hard limit of 4,096 descriptors.

// The modex and the starting gun, in memory that all the processes share.
struct Board {
    struct Entry {
        std::size_t size;
        std::array<std::byte, 1024> record;
        Board* board;
    };

    std::atomic<std::uint32_t> opened;
    std::atomic<std::uint32_t> answered;
    std::atomic<bool> go;
    std::atomic<bool> wants_echoes;
    std::atomic<bool> over;
    std::array<Entry, max_peers + 1> entries;
};

Context open_rank(Board& board, std::uint32_t rank, std::uint32_t size) {
    board.entries[rank].board = &board;
    const ferry_modex modex{
        .job = "storm",
        .rank = rank,
        .size = size,
        .user = &board.entries[rank],
        .publish =
            [](void* user, const void* record, std::size_t length) {
                auto& entry = *static_cast<Board::Entry*>(user);
                if (length > entry.record.size()) return 1;
                std::memcpy(entry.record.data(), record, entry.size = length);
                return 0;
            },
        .lookup =
            [](void* user, const char* /*job*/, std::uint32_t other, ferry_lookup* lookup) {
                const auto& entry = static_cast<Board::Entry*>(user)->board->entries.at(other);
                ferry_lookup_answer(lookup, entry.record.data(), entry.size);
            },
    };
    return Context(
        {.settings = {{"btl", "tcp"}, {"btl_tcp_if_include", "127.0.0.1"}}, .modex = &modex});
}

template <typename Condition>
void sleep_until(Condition holds) {
    while (!holds()) std::this_thread::sleep_for(10ms);
}

int crowd(Board& board, std::uint32_t first, std::uint32_t end, std::uint32_t size) {
    struct Peer {
        Context context;
        std::uint32_t rank;
        bool answered = false;
        Request request{};
    };
    std::vector<std::unique_ptr<Peer>> peers;
    for (std::uint32_t rank = first; rank < end; ++rank) {
        Peer& peer = *peers.emplace_back(new Peer{open_rank(board, rank, size), rank});
        peer.context.on_message(0, [&peer](Endpoint /*source*/, Bytes bytes) {
            peer.answered = bytes.size() == 4 && std::memcmp(bytes.data(), &peer.rank, 4) == 0;
        });
        peer.context.on_message(1, [](Endpoint source, Bytes bytes) { source.send(1, bytes); });
        ++board.opened;
    }
    sleep_until([&] { return board.go.load(); });
    for (auto& peer : peers)
        peer->context.endpoint(0).send(0, bytes_of(peer->rank), {}, peer->request);
    for (auto& peer : peers) {
        Endpoint root = peer->context.endpoint(0);
        peer->context.wait_until([&] { return peer->answered || root.connect() < 0; });
        if (!peer->answered) std::_Exit(1);
        ++board.answered;
    }
    sleep_until([&] {
        for (auto& peer : peers) board.wants_echoes ? peer->context.poll() : 0;
        return board.over.load();
    });
    std::_Exit(0);
}

double resident_kib() {
    std::size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return double(pages) * double(sysconf(_SC_PAGESIZE)) / 1024;
}

// Returns how many echoes were right.
std::size_t ask_for_echoes(Context& context, std::uint32_t peers) {
    std::size_t right = 0;
    std::size_t count = 0;
    std::uint32_t round = 0;
    const auto message = [&](std::uint32_t rank) {
        return test::pattern(std::size_t{100} * rank, round * max_peers + rank);
    };
    context.on_message(1, [&](Endpoint source, Bytes bytes) {
        right += std::ranges::equal(bytes, message(source.rank())) ? 1U : 0U;
        ++count;
    });
    for (; round < 3; ++round) {
        std::deque<std::pair<std::vector<std::byte>, Request>> sends(peers);
        for (std::uint32_t rank = 1; rank <= peers; ++rank) {
            auto& [bytes, request] = sends[rank - 1];
            context.endpoint(rank).send(1, {}, bytes = message(rank), request);
        }
        context.wait_until([&] { return count == std::size_t{round + 1} * peers; });
    }
    return right;
}

int listener(Board& board, std::uint32_t peers) {
    Context context = open_rank(board, 0, peers + 1);
    context.on_message(0, [](Endpoint source, Bytes bytes) { source.send(0, bytes); });
    const auto wait_until = [&](auto holds) {
        while (context.wait_until(holds, 10ms) != FERRY_DONE) {
            if (waitpid(-1, nullptr, WNOHANG) > 0) throw std::runtime_error("a peer has failed");
        }
    };
    wait_until([&] { return board.opened == peers; });
    context.wait_until([] { return false; }, 1s);  // Until the crowd's threads are asleep.

    const double memory = resident_kib();
    const Clock::time_point start = Clock::now();
    board.go = true;
    wait_until([&] { return board.answered == peers; });
    const std::chrono::duration<double> took = Clock::now() - start;
    if (board.wants_echoes) std::printf("echoes=%zu ", ask_for_echoes(context, peers));
    context.wait_until([] { return false; }, 3s);  // Until the links count as idle.
    std::printf("peers=%u seconds=%.3f kib_per_peer=%.1f strangers=%lu\n", peers, took.count(),
                (resident_kib() - memory) / peers, ferry_strangers(context.handle()));
    std::fflush(stdout);
    const Status status = context.close();
    board.over = true;
    while (wait(nullptr) > 0) {
    }
    return check(status);
}

}  // namespace

int main(int argc, char** argv) try {
    const auto peers = std::uint32_t(std::min<unsigned long>(std::stoul(argv[1]), max_peers));
    Board& board = *static_cast<Board*>(
        mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    board.wants_echoes = argc > 2;
    for (std::uint32_t first = 1; first <= peers; first += peers_per_process) {
        if (fork() != 0) continue;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        return crowd(board, first, std::min(first + peers_per_process, peers + 1), peers + 1);
    }
    if (argc > 2) {
        const rlimit limit{std::stoul(argv[2]), std::stoul(argv[2])};
        if (setrlimit(RLIMIT_NOFILE, &limit) != 0) throw std::runtime_error("setrlimit");
    }
    return listener(board, peers);
} catch (const std::exception& error) {
    std::fprintf(stderr, "storm: %s\n", error.what());
    return 1;
}
