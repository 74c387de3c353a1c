// The job that the suite runs in. Every rank runs every test, in the same order.
#pragma once

#include <cstring>
#include <deque>
#include <ferry/ferry.hpp>

#include "catch.hpp"

namespace ferry::suite {

class World {
public:
    static constexpr Tag first_free_tag = 1;

    /// The one that main() has made.
    static World& get();

    World();
    World(const World&) = delete;
    World& operator=(const World&) = delete;
    ~World();

    /// The rank `steps` places further round the ring.
    [[nodiscard]] std::uint32_t after(std::uint32_t steps) const { return (rank + steps) % size; }
    Endpoint peer(std::uint32_t other) { return context.endpoint(other); }

    /// Throws if any peer is lost first.
    template <typename Condition>
    void wait_until(Condition holds) {
        context.wait_until([&] { return holds() || lost_ != FERRY_DONE; });
        check(lost_);
    }
    Status finish(const Request& request) { return context.finish(request); }

    /// Every rank's value, by rank. No rank returns before all have called.
    template <typename Value>
    std::vector<Value> gather_all(const Value& mine) {
        std::vector<Value> values(size);
        const std::vector<std::byte> bytes = gather_bytes(bytes_of(mine));
        std::memcpy(values.data(), bytes.data(), bytes.size());
        return values;
    }
    void barrier() { gather_all('\0'); }

    Context context;
    const std::uint32_t rank = context.rank();
    const std::uint32_t size = context.size();

private:
    std::vector<std::byte> gather_bytes(Bytes mine);
    void receive(std::uint32_t from, std::span<std::byte> into);

    std::vector<std::deque<std::vector<std::byte>>> gathered_;  // By sender.
    Status lost_ = FERRY_DONE;
};

}  // namespace ferry::suite
