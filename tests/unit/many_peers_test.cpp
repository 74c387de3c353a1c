// What keeps a rank's costs bounded as its network peers grow in number.
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "framework/net/socket.hpp"
#include "framework/session/credit_pool.hpp"
#include "tests/support/catch.hpp"

namespace ferry::test {

TEST_CASE("the credit of all sessions stays within the pool and the least that each needs") {
    constexpr std::size_t size = 32 << 20;
    session::CreditPool pool(size);
    std::vector<std::size_t> credits(1000);
    std::ranges::generate(credits, [&] { return pool.take(); });
    CHECK(credits[16] == session::max_credit);
    CHECK(credits[17] < session::max_credit);
    CHECK(credits[49] == session::min_credit);
    std::size_t beyond_least = 0;
    for (const std::size_t credit : credits) {
        beyond_least += credit - session::min_credit;
        pool.give_back(credit);
    }
    CHECK(beyond_least <= size);
    CHECK(pool.take() == session::max_credit);
}

TEST_CASE("ten thousand idle links cost few keepalives and the first are still probed soon") {
    const Descriptor socket = net::open_socket(AF_INET);
    const auto idle_seconds = [&](std::size_t links) {
        net::keep_alive(socket, links);
        int seconds = 0;
        socklen_t size = sizeof seconds;
        getsockopt(socket.get(), IPPROTO_TCP, TCP_KEEPIDLE, &seconds, &size);
        return seconds;
    };
    CHECK(idle_seconds(23) == 5);
    double probes_each_second = 0;
    for (std::size_t links = 1; links <= 10'000; ++links)
        probes_each_second += 1.0 / idle_seconds(links);
    CHECK(probes_each_second < 40);
}

}  // namespace ferry::test
