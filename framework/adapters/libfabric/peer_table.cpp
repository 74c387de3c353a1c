#include "peer_table.hpp"

namespace ferry::libfabric {

ferry_endpoint* PeerTable::look_up(fi_addr_t index) noexcept try {
    if (removals_ != vector_->removals()) peers_.clear();
    removals_ = vector_->removals();
    const ferry_address* address = vector_->find(index);
    if (address == nullptr) return nullptr;
    peers_.resize(vector_->size());
    return peers_[index] = context_.endpoint_at(*address).handle();
} catch (const std::exception&) {
    return nullptr;
}

fi_addr_t PeerTable::index_of(ferry_endpoint* peer) noexcept try {
    if (const std::uint64_t changes = vector_->insertions() + vector_->removals();
        changes != changes_) {
        indexes_.clear();
        for (fi_addr_t index = 0; index < vector_->size(); ++index) {
            if (ferry_endpoint* each = find(index)) indexes_.emplace(each, index);
        }
        changes_ = changes;
    }
    const auto found = indexes_.find(peer);
    return found == indexes_.end() ? FI_ADDR_NOTAVAIL : found->second;
} catch (const std::bad_alloc&) {
    return FI_ADDR_NOTAVAIL;
}

}  // namespace ferry::libfabric
