// Two real workers that put to each other at once, over pipes that accept every write.
#include "tests/support/bare_worker.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/pattern.hpp"

namespace ferry::test {

TEST_CASE("two ends that both send in bulk leave little unread between them") {
    constexpr std::size_t size = 16 * session::largest_chunk;
    struct End {
        BareWorker worker{size};
        std::vector<std::byte> source;
        Pipe out;
        ferry_request request{};
        Status result = FERRY_DONE;
    };
    std::array<End, 2> ends;
    for (const unsigned at : {0U, 1U}) {
        End& end = ends[at];
        end.source = pattern(size, at);
        // No rails, or the striper would set the pace.
        end.worker.link(ends[1 - at].out, end.out, 0);
        end.worker.start({.kind = rma::RmaRequest::Kind::put,
                          .region = ends[1 - at].worker.region,
                          .length = size},
                         end.source.data(), end.request, end.result);
    }

    std::size_t max_unread = 0;
    for (unsigned round = 0; round < 1000; ++round) {
        End& end = ends[round % 2];
        end.worker.run_pass();
        max_unread = std::max(max_unread, end.out.bytes.size() - end.out.read);
    }
    CHECK(max_unread <= 3 * session::largest_chunk);
    for (const unsigned at : {0U, 1U}) {
        CHECK(ends[at].result == FERRY_DONE);
        CHECK((ends[1 - at].worker.memory == ends[at].source));
    }
}

TEST_CASE("a burst of small puts and their replies take a few writes and one round trip") {
    constexpr std::size_t puts = 500;
    std::array<Pipe, 2> pipes;  // From the origin, and to it.
    std::vector<ferry_request> requests(puts);
    std::vector<Status> results(puts);
    BareWorker origin(8 * puts);
    BareWorker target(8 * puts);
    origin.memory = pattern(8 * puts, 1);
    origin.link(pipes[1], pipes[0], 0);
    target.link(pipes[0], pipes[1], 0);
    while (origin.run_pass() || target.run_pass()) {
    }
    for (std::size_t i = 0; i < puts; ++i) {
        origin.start({.kind = rma::RmaRequest::Kind::put,
                      .region = target.region,
                      .offset = 8 * i,
                      .length = 8},
                     &origin.memory[8 * i], requests[i], results[i]);
    }
    for (BareWorker* side : {&origin, &target, &origin}) {
        while (side->run_pass()) {
        }
    }
    CHECK(std::ranges::count(results, FERRY_DONE) == puts);
    CHECK((target.memory == origin.memory));
    CHECK(pipes[0].writes + pipes[1].writes < 20);
}

}  // namespace ferry::test
