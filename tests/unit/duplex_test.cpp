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

}  // namespace ferry::test
