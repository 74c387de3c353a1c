// Rank 1 of a ring of two. It passes messages on, with one bit wrong in the first long one.
#include <deque>
#include <ferry/ferry.hpp>

int main() try {
    ferry::Context context;
    std::deque<std::vector<std::byte>> held;
    context.on_message(1, [&](ferry::Endpoint, ferry::Bytes bytes) {
        held.emplace_back(bytes.begin(), bytes.end());
    });
    ferry::Endpoint first = context.endpoint(0);
    for (; context.wait_until([&] { return !held.empty() || first.connect() < 0; }), !held.empty();
         held.pop_front()) {
        if (held.front().size() > 10'000) held.front()[9999] ^= std::byte{1};
        context.send(first, 1, held.front());
    }
} catch (const std::exception&) {
    return 1;
}
