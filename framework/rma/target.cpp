#include "framework/rma/target.hpp"

#include "framework/rma/access.hpp"

namespace ferry::rma {
namespace {

using Kind = RmaRequest::Kind;

bool is_well_formed(const RmaRequest& request) noexcept {
    if (request.kind == Kind::atomic)
        return (request.length == 4 || request.length == 8) && request.op <= FERRY_COMPARE_SWAP;
    if (request.kind == Kind::probe) return request.chunk_size <= padding.size();
    return request.kind <= Kind::get && request.chunk_offset <= request.length &&
           request.chunk_size <= request.length - request.chunk_offset;
}

}  // namespace

Region* Target::find_and_check(const RmaRequest& request, Status& status) noexcept {
    Region* region = regions_.find(request.region);
    status = region == nullptr ? FERRY_BAD_KEY
                               : check_access(request, region->bytes(), region->rights());
    if (status != FERRY_DONE) return nullptr;
    region->add_user(peer_);
    return region;
}

std::byte* Target::rx_buffer_for(const RmaRequest& request, std::size_t size) noexcept {
    if (request.kind != Kind::put || !is_well_formed(request) || size != request.chunk_size)
        return nullptr;
    Status status = FERRY_DONE;
    const Region* region = find_and_check(request, status);
    return region == nullptr ? nullptr : &region->bytes()[request.offset + request.chunk_offset];
}

bool Target::handle_request(const RmaRequest& request, bool payload_copied) noexcept {
    if (replies_.full() || !is_well_formed(request)) return false;
    if (!replies_.make_room()) [[unlikely]] {
        is_out_of_memory_ = true;
        return false;
    }
    Status status = FERRY_DONE;
    const Region* region = request.kind == Kind::probe ? nullptr : find_and_check(request, status);
    RmaReply reply{.status = region != nullptr && !payload_copied ? FERRY_AGAIN : status};
    if (region != nullptr && request.kind == Kind::atomic)
        reply.old_value = apply_atomic(request, region->bytes());
    nak_bitmap_ = nak_bitmap_ << 1 | (reply.status == FERRY_DONE ? 0 : 1);
    replies_.push({request, reply});
    return true;
}

bool Target::send_one(TxBatch& batch) noexcept {
    if (replies_.empty()) return false;
    auto& [request, reply] = replies_.front();
    Bytes payload = Bytes(padding).first(request.kind == Kind::probe ? request.chunk_size : 0);
    // The region may have been released while the reply waited for room.
    const bool needs_region = request.kind == Kind::get || request.wants_mapping != 0;
    const Region* region =
        reply.status == FERRY_DONE && needs_region ? regions_.find(request.region) : nullptr;
    if (region != nullptr && request.wants_mapping != 0 && region->descriptor()) {
        request.wants_mapping = 0;
        reply.passed_mapping = batch.transport.send_descriptor(region->descriptor()) ? 1 : 0;
    }
    if (request.kind == Kind::get && reply.status == FERRY_DONE) {
        if (region == nullptr) {
            reply.status = FERRY_BAD_KEY;
        } else if (batch.transport.chunk(RmaTransport::Direction::out, request.chunk_size) <
                   request.chunk_size) {
            // The link has lost single copy since the origin chose the chunk's size.
            reply.status = FERRY_AGAIN;
        } else {
            payload =
                region->bytes().subspan(request.offset + request.chunk_offset, request.chunk_size);
        }
    }
    if (!batch.post(bytes_of(reply), payload, region, RmaTransport::Hint(request.hint)))
        return false;
    replies_.pop();
    return true;
}

}  // namespace ferry::rma
