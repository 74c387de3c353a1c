// Translates between an address vector's indexes and one context's peers, looking each up when it
// is first used. Needs the domain's lock.
#pragma once

#include <unordered_map>

#include "address_vector.hpp"

namespace ferry::libfabric {

class PeerTable {
public:
    PeerTable(Context& context, AddressVector& vector) noexcept
        : context_(context), vector_(vector) {}

    /// Null if the index is not in use, or memory has run out.
    ferry_endpoint* find(fi_addr_t index) noexcept {
        const bool is_known =
            index < peers_.size() && peers_[index] != nullptr && removals_ == vector_->removals();
        return is_known ? peers_[index] : look_up(index);
    }
    /// FI_ADDR_NOTAVAIL for a peer whose address has not been inserted.
    fi_addr_t index_of(ferry_endpoint* peer) noexcept;

private:
    [[gnu::noinline]] ferry_endpoint* look_up(fi_addr_t index) noexcept;

    Context& context_;
    Reference<AddressVector> vector_;
    std::vector<ferry_endpoint*> peers_;
    std::uint64_t removals_ = 0;  // The vector's, when `peers_` was last cleared.
    std::unordered_map<ferry_endpoint*, fi_addr_t> indexes_;
    std::uint64_t changes_ = 0;  // The vector's, when `indexes_` was filled.
};

}  // namespace ferry::libfabric
