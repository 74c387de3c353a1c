#include "framework/tagged/receiver.hpp"

#include <algorithm>

namespace ferry::tagged {

/// Tells the sender as soon as its buffer has been read, though the application may be computing.
class Receiver::Get final : public poll::InternalRequest {
public:
    Get(Receiver& receiver, Receive& receive, std::uint32_t send_id) noexcept
        : receiver_(receiver), receive_(receive), send_id_(send_id) {}

private:
    void on_complete(Status status) noexcept override {
        const std::unique_ptr<Get> self(this);
        receiver_.finish_send(send_id_, status);
        receiver_.state_.complete(receive_, status < 0 ? status : receive_.result());
    }

    Receiver& receiver_;
    Receive& receive_;
    std::uint32_t send_id_;
};

Status Receiver::start_rendezvous(Receive& receive, const Arrival& arrival) noexcept {
    Status status = receive.length() == 0 ? FERRY_DONE : endpoint_.status();
    if (receive.length() > 0 && status == FERRY_DONE) {
        if (arrival.body.empty() || receive.into.unpack != nullptr) {
            fragmented_.push(receive);
            send_reply(
                {{.kind = Kind::clear_to_send, .send_id = arrival.send_id}, receive.length()});
            return FERRY_POSTED;
        }
        status = start_get(receive, arrival);
        if (status == FERRY_POSTED) return status;
    }
    finish_send(arrival.send_id, status);
    return status < 0 ? status : receive.result();
}

Status Receiver::start_get(Receive& receive, const Arrival& arrival) noexcept try {
    rma::KeyFields key{};
    std::memcpy(&key, arrival.body.data(), sizeof key);
    auto get = std::make_unique<Get>(*this, receive, arrival.send_id);
    const Status status = endpoint_.start(
        {.kind = rma::RmaRequest::Kind::get, .region = key.name, .length = receive.length()},
        static_cast<std::byte*>(receive.into.buffer), *get, key);
    if (status == FERRY_POSTED) std::ignore = get.release();  // Its completion frees it.
    return status;
} catch (const std::exception&) {
    return FERRY_NO_RESOURCES;
}

bool Receiver::begin_pipelined(const Envelope& envelope, std::uint32_t send_id) {
    if (pipelined_.missing > 0 || envelope.size == 0 ||
        envelope.size > max_pipelined_multiple * max_message)
        return false;
    Receive* receive = take_posted(envelope);
    if (receive != nullptr) receive->envelope = envelope;
    Unexpected* copy = receive != nullptr ? nullptr
                                          : &state_.unexpected.allocate(
                                                {envelope, send_id, true, {}}, envelope.size);
    pipelined_ = {receive, copy, send_id, envelope.size};
    return true;
}

// A copy takes part in matching once it is whole. No later message of this peer's comes between.
bool Receiver::continue_pipelined(Bytes piece) noexcept {
    auto& [receive, copy, send_id, missing] = pipelined_;
    if (piece.size() > missing) return false;
    receive != nullptr ? receive->store(piece)
                       : copy_bytes(piece, copy->body().last(missing).data());
    missing -= piece.size();
    if (missing > 0) return true;
    if (receive != nullptr) {
        state_.complete(*receive, finish_eager(*receive, send_id));
    } else if (Receive* late = take_posted(copy->arrival.envelope)) {
        state_.complete(*late, accept(*late, copy->arrival));
        state_.unexpected.release(*copy);
    } else {
        state_.unexpected.push(*copy);
    }
    return true;
}

bool Receiver::on_fragment(Bytes piece) noexcept {
    if (pipelined_.missing > 0) return continue_pipelined(piece);
    if (fragmented_.empty()) return false;
    Receive& receive = fragmented_.front();
    receive.store(piece);
    if (piece.empty() || receive.received == receive.length())
        state_.complete(fragmented_.pop(), piece.empty() ? FERRY_BAD_BUFFER : receive.result());
    return true;
}

void Receiver::return_credit() noexcept {
    credit_threshold_ = state_.credit / 4;
    send_reply({{Kind::credit}, std::exchange(owed_credit_, 0)});
}

void Receiver::finish_send(std::uint32_t send_id, Status status) noexcept {
    send_reply({{.kind = Kind::finished, .status = std::int16_t(status), .send_id = send_id}});
}

void Receiver::send_reply(const Reply& reply) noexcept try {
    if (replies_.empty() && try_send(reply)) return;
    if (endpoint_.status() != FERRY_DONE) return;
    replies_.push_back(reply);
    endpoint_.await_room();
} catch (const std::bad_alloc&) {
    endpoint_.abort(std::errc::not_enough_memory);
}

// A sender may be waiting for it. Within a pass, a batch leaves at the pass's end.
bool Receiver::try_send(const Reply& reply) noexcept {
    const Sent sent = endpoint_.try_send(state_.header_tag(), bytes_of(reply), {});
    if (sent == Sent::batched && !state_.worker.is_in_pass()) endpoint_.write_batch();
    return sent != Sent::no_room;
}

void Receiver::send_replies() noexcept {
    const auto unsent =
        std::ranges::find_if_not(replies_, [this](const Reply& each) { return try_send(each); });
    replies_.erase(replies_.begin(), unsent);
}

void Receiver::on_end(Status status) noexcept {
    replies_.clear();
    if (std::exchange(pipelined_.missing, 0) > 0) {
        pipelined_.receive != nullptr ? state_.complete(*pipelined_.receive, status)
                                      : state_.unexpected.release(*pipelined_.copy);
    }
    while (!fragmented_.empty()) state_.complete(fragmented_.pop(), status);
    state_.fail_all(posted_, status);
}

}  // namespace ferry::tagged
