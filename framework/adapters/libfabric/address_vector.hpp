// An address vector. A table and a map are alike: an fi_addr_t is an index. Its methods need the
// domain's lock.
#pragma once

#include <set>

#include "domain.hpp"

namespace ferry::libfabric {

class AddressVector final : public Object<AddressVector, fid_av, FI_CLASS_AV> {
public:
    AddressVector(Domain& parent, const fi_av_attr& attributes);

    [[nodiscard]] std::size_t size() const noexcept { return addresses_.size(); }
    /// Null if the index is not in use.
    [[nodiscard]] const ferry_address* find(fi_addr_t index) const noexcept {
        return index < size() && !free_.contains(index) ? &addresses_[index] : nullptr;
    }
    /// These count the calls, so that an endpoint can tell when what it has looked up is stale.
    [[nodiscard]] std::uint64_t removals() const noexcept { return removals_; }
    [[nodiscard]] std::uint64_t insertions() const noexcept { return insertions_; }

    /// Takes the lowest index that is free. Returns FI_ADDR_NOTAVAIL for what is no address.
    fi_addr_t insert(const ferry_address& address);
    /// False if the index is not in use.
    bool remove(fi_addr_t index);

    const Reference<Domain> domain;

private:
    std::vector<ferry_address> addresses_;
    std::set<fi_addr_t> free_;
    std::uint64_t removals_ = 0;
    std::uint64_t insertions_ = 0;
};

}  // namespace ferry::libfabric
