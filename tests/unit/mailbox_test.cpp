#include "progress/mailbox.hpp"

#include "tests/support/catch.hpp"

namespace ferry::test {

TEST_CASE("a reader that throws is still given every message in order") {
    progress::Mailbox<int> mailbox;
    std::vector<int> seen;
    const auto read = [&](int message) {
        seen.push_back(message);
        if (message == 2) throw std::bad_alloc();
    };
    for (const int message : {1, 2, 3}) mailbox.post(message);
    CHECK_THROWS_AS(mailbox.collect(read), std::bad_alloc);
    CHECK(seen == std::vector{1, 2, 3});
    CHECK(mailbox.post(4));
    mailbox.collect(read);
    CHECK(seen == std::vector{1, 2, 3, 4});
}

}  // namespace ferry::test
