// The messages that have arrived before their receives. Needs the worker's lock.
//
// They are listed in the order of their arrival. For each combination of wildcards in use, a hash
// index holds those that a search has passed over, so that no later search passes them again.
#pragma once

#include <array>
#include <memory_resource>

#include "framework/tagged/hash_index.hpp"
#include "framework/tagged/selector.hpp"

struct ferry_matched {};

namespace ferry::tagged {

/// What a send's first message brings.
struct Arrival {
    Envelope envelope;
    std::uint32_t send_id;  ///< 0 if the sender needs no answer.
    bool is_eager;
    Bytes body;  ///< An eager message's bytes, or else the key of the sender's buffer, if any.
};

/// Its body follows it in memory.
struct Unexpected : ferry_matched, ListNode {
    /// Searches with further combinations of wildcards are linear.
    static constexpr std::size_t max_indexes = 4;
    struct IndexEntry : HashNode {
        Unexpected* message;
    };

    explicit Unexpected(const Arrival& from) noexcept
        : arrival{{from.envelope.source, from.envelope.tag, from.envelope.immediate,
                   from.envelope.size},
                  from.send_id,
                  from.is_eager,
                  {}} {}

    [[nodiscard]] std::span<std::byte> body() noexcept {
        return {reinterpret_cast<std::byte*>(this + 1), arrival.body.size()};
    }

    Arrival arrival;
    unsigned indexed_in = 0;  ///< A bit for each of the entries that is in use.
    std::array<IndexEntry, max_indexes> entries;
};

class UnexpectedQueue {
public:
    /// Makes a message with room for a body of this size. Throws std::bad_alloc.
    Unexpected& allocate(const Arrival& arrival, std::size_t size);
    void push(Unexpected& message) noexcept { messages_.push_back(message); }
    /// Copies the body. Throws std::bad_alloc.
    void push(const Arrival& arrival);

    /// The earliest message that matches, or null.
    Unexpected* find(const Selector& selector) noexcept {
        Unexpected* first = messages_.first();
        if (first == nullptr || matches(selector, first->arrival.envelope)) return first;
        return search(selector);
    }
    /// Takes it out of matching. It stays valid until it is released.
    void remove(Unexpected& message) noexcept;
    void release(Unexpected& message) noexcept;

private:
    /// Holds the messages up to `last`. An empty one can serve any wildcards.
    struct Index {
        Wildcards wildcards{};
        HashIndex<Unexpected::IndexEntry> table;
        Unexpected* last = nullptr;
    };

    [[gnu::noinline]] Unexpected* search(const Selector& selector) noexcept;
    Index* index_for(const Wildcards& wildcards) noexcept;

    // A pool, since malloc would return the pages of a burst, and the next would fault them in.
    std::pmr::unsynchronized_pool_resource memory_{
        {.largest_required_pool_block = std::size_t{512} * 1024}};
    IntrusiveList<Unexpected> spare_;  // Released ones with short bodies, which are the usual kind.
    IntrusiveList<Unexpected> messages_;
    std::array<Index, Unexpected::max_indexes> indexes_;
};

}  // namespace ferry::tagged
