// Blocking reads, wait descriptors, automatic progress and threads.
#include <poll.h>
#include <unistd.h>

#include <fstream>
#include <future>

#include "tests/provider/fixture.hpp"

namespace ferry::test {
namespace {

// Starts a blocking read on another thread, and returns once the kernel has put that to sleep.
std::future<ssize_t> sleep_in_read(Node& node) {
    std::promise<pid_t> started;
    std::future<pid_t> thread = started.get_future();
    auto result = std::async(std::launch::async, [&node, started = std::move(started)]() mutable {
        started.set_value(gettid());
        fi_cq_tagged_entry entry{};
        return fi_cq_sread(&*node.queue, &entry, 1, nullptr, -1);
    });
    const std::string path = "/proc/self/task/" + std::to_string(thread.get()) + "/stat";
    CHECK(eventually([&] {
        std::string line;
        std::getline(std::ifstream(path), line);
        return line.find(") S ") != std::string::npos;
    }));
    return result;
}

void post_receive(Node& node, std::span<std::byte> into = {}, std::uint64_t tag = 1) {
    REQUIRE(fi_trecv(&*node.endpoint, into.data(), into.size(), {}, FI_ADDR_UNSPEC, tag, 0, {}) ==
            0);
}

void inject_alone(Nodes& nodes) {
    REQUIRE(fi_tinject(&*nodes.sender.endpoint, nullptr, 0, nodes.to_receiver, 1) == 0);
}

}  // namespace

TEST_CASE("a blocking read sleeps until a message, a signal or its timeout") {
    Nodes nodes;
    post_receive(nodes.receiver);
    fi_cq_tagged_entry entry{};
    CHECK(fi_cq_sread(&*nodes.receiver.queue, &entry, 1, nullptr, 5) == -FI_EAGAIN);

    std::future<ssize_t> read = sleep_in_read(nodes.receiver);
    REQUIRE(fi_cq_signal(&*nodes.receiver.queue) == 0);
    CHECK(read.get() == -FI_EAGAIN);

    read = sleep_in_read(nodes.receiver);
    inject_alone(nodes);
    REQUIRE(eventually([&] {
        nodes.sender.poll();
        return read.wait_for(0s) == std::future_status::ready;
    }));
    CHECK(read.get() == 1);
}

TEST_CASE("a queue's descriptor becomes readable for a message that comes after fi_trywait") {
    Nodes nodes;
    pollfd readable{-1, POLLIN, 0};
    fid* queue = &nodes.receiver.queue->fid;
    REQUIRE(fi_control(queue, FI_GETWAIT, &readable.fd) == 0);
    for (int round = 0; round < 20; ++round) {
        post_receive(nodes.receiver);
        REQUIRE(
            nodes.poll_until([&] { return fi_trywait(&*nodes.receiver.fabric, &queue, 1) == 0; }));
        inject_alone(nodes);
        bool is_armed = true;
        REQUIRE(eventually([&] {
            nodes.sender.poll();
            if (is_armed && poll(&readable, 1, 0) == 0) return false;
            nodes.receiver.poll();
            is_armed = fi_trywait(&*nodes.receiver.fabric, &queue, 1) == 0;
            return !nodes.receiver.entries.empty();
        }));
        nodes.receiver.entries.clear();
    }
}

TEST_CASE("under automatic progress a receive matches though its owner makes no call") {
    const Info wanted = hints();
    wanted->domain_attr->data_progress = FI_PROGRESS_AUTO;
    Nodes nodes(wanted);
    const auto out = pattern(1'000'000, 1);
    std::vector<std::byte> in(out.size());
    post_receive(nodes.receiver, in);
    REQUIRE(fi_tsend(&*nodes.sender.endpoint, out.data(), out.size(), {}, nodes.to_receiver, 1,
                     {}) == 0);
    fi_cq_tagged_entry entry{};
    CHECK(fi_cq_sread(&*nodes.sender.queue, &entry, 1, nullptr, 90'000) == 1);
    CHECK((nodes.next(nodes.receiver).err == 0 && in == out));
}

TEST_CASE("threads share an endpoint and its queue") {
    Nodes nodes;
    constexpr std::size_t count = 300;
    // Whichever thread reads an entry counts it for the thread that it belongs to.
    const auto exchange = [&](std::uint64_t tag) {
        std::atomic<std::size_t> completed = 0;
        std::size_t right = 0;
        for (std::size_t i = 0; i < count; ++i) {
            const auto out = pattern(mixed_size(i, 200'000), i + tag);
            std::vector<std::byte> in(out.size());
            fi_trecv(&*nodes.receiver.endpoint, in.data(), in.size(), {}, nodes.to_sender, tag, 0,
                     &completed);
            fi_tsend(&*nodes.sender.endpoint, out.data(), out.size(), {}, nodes.to_receiver, tag,
                     &completed);
            const bool has_arrived = eventually([&] {
                for (const Node* node : {&nodes.sender, &nodes.receiver}) {
                    for (fi_cq_tagged_entry entry{}; fi_cq_read(&*node->queue, &entry, 1) == 1;)
                        ++*static_cast<std::atomic<std::size_t>*>(entry.op_context);
                }
                return completed == 2 * (i + 1);
            });
            if (!has_arrived) break;
            right += in == out ? 1U : 0U;
        }
        return right;
    };
    std::vector<std::future<std::size_t>> threads;
    for (std::uint64_t tag = 0; tag < 3; ++tag)
        threads.push_back(std::async(std::launch::async, exchange, tag));
    for (auto& thread : threads) CHECK(thread.get() == count);
}

}  // namespace ferry::test
