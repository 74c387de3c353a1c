#include "progress/mailbox.hpp"

#include "tests/support/catch.hpp"

namespace ferry::test {

TEST_CASE("a reader that throws is still given every letter in order") {
    progress::Mailbox<int> mailbox;
    std::vector<int> seen;
    const auto read = [&](int letter) {
        seen.push_back(letter);
        if (letter == 2) throw std::bad_alloc();
    };
    for (const int letter : {1, 2, 3}) mailbox.post(letter);
    CHECK_THROWS_AS(mailbox.collect(read), std::bad_alloc);
    CHECK(seen == std::vector{1, 2, 3});
    CHECK(mailbox.post(4));
    mailbox.collect(read);
    CHECK(seen == std::vector{1, 2, 3, 4});
}

}  // namespace ferry::test
