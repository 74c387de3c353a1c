// A queue pair's data path: the byte stream as sends, and puts and gets as RDMA writes and reads.
#include <algorithm>
#include <cstring>

#include "queue_pair.hpp"

namespace ferry::openib {
namespace {

// A limit for each peer, so that a few stopped peers cannot hold all the send buffers.
constexpr std::size_t max_buffers_held = Buffers::for_sending / 4;
// A completion costs about as much as an inline send. Signalling less often would fill the queue.
constexpr std::size_t signal_interval = 16;
// Up to about this size, a copy is quicker than registering and deregistering the memory.
constexpr std::size_t max_copied = std::size_t{256} * 1024;

// A position in a list of iovecs.
class Cursor {
public:
    explicit Cursor(std::span<const iovec> pieces) noexcept : pieces_(pieces) {
        for (const iovec& piece : pieces) left += piece.iov_len;
    }

    /// Calls `use(bytes, done)` for each part of up to `most` bytes, and returns their total.
    template <typename Use>
    std::size_t advance(std::size_t most, Use use) noexcept {
        const std::size_t size = std::min(most, left);
        for (std::size_t done = 0; done < size;) {
            const std::size_t part = std::min(size - done, pieces_[0].iov_len - at_);
            use(std::span(static_cast<std::byte*>(pieces_[0].iov_base) + at_, part), done);
            done += part;
            if ((at_ += part) == pieces_[0].iov_len) {
                pieces_ = pieces_.subspan(1);
                at_ = 0;
            }
        }
        left -= size;
        return size;
    }

    std::size_t left = 0;

private:
    std::span<const iovec> pieces_;
    std::size_t at_ = 0;
};

}  // namespace

Stream::Moved QueuePair::write(std::span<const iovec> pieces) noexcept {
    Cursor source(pieces);
    const std::size_t offered = source.left;
    // Not zeroed: only what is filled in is used.
    std::array<ibv_sge, max_buffers_held + 1> parts;
    std::array<ibv_send_wr, parts.size()> requests;
    alignas(Header) std::array<std::byte, max_inline> small;
    std::size_t count = 0;
    for (bool is_last = false; !is_last && source.left > 0 && has_room(); ++count) {
        const bool fits_inline = sizeof(Header) + source.left <= inline_size_;
        const auto buffer = fits_inline ? std::nullopt : take_buffer();
        // With every buffer held by other peers, inline sends still make headway.
        if (!buffer && !fits_inline && (buffers_held_ > 0 || inline_size_ <= sizeof(Header))) break;
        is_last = !buffer;

        std::byte* room = buffer ? device_.buffers().at(*buffer) : small.data();
        new (room) Header{peer_number_, 0};
        const std::size_t size =
            sizeof(Header) + source.advance((buffer ? send_size_ : inline_size_) - sizeof(Header),
                                            [&](Bytes bytes, std::size_t done) {
                                                std::memcpy(room + sizeof(Header) + done,
                                                            bytes.data(), bytes.size());
                                            });
        parts[count] =
            buffer ? device_.buffers().sge(*buffer, size)
                   : ibv_sge{reinterpret_cast<std::uintptr_t>(room), std::uint32_t(size), 0};
        requests[count] = describe({buffer}, parts[count], IBV_WR_SEND);
        if (!buffer) requests[count].send_flags |= IBV_SEND_INLINE;
    }
    post(std::span(requests).first(count));
    return {offered - source.left};
}

Stream::Moved QueuePair::read(std::span<const iovec> pieces) noexcept {
    if (phase_ == Phase::awaiting_peer && !error_) on_readable();
    if (arrivals_.empty()) error_ ? device_.drain() : void(device_.poll());
    Cursor target(pieces);
    const std::size_t room = target.left;
    while (!arrivals_.empty() && target.left > 0) {
        Arrival& arrival = arrivals_.front();
        const std::byte* from = device_.buffers().at(arrival.buffer) + arrival.at;
        arrival.at += std::uint32_t(target.advance(
            arrival.end - arrival.at, [&](std::span<std::byte> bytes, std::size_t done) {
                std::memcpy(bytes.data(), from + done, bytes.size());
            }));
        if (arrival.at < arrival.end) break;
        device_.buffers().repost(arrivals_.pop().buffer);
    }
    return {room - target.left, room == target.left ? error_ : std::error_code()};
}

// Sends a packet of the full MTU, so that a path that drops large ones fails before it has data.
void QueuePair::send_mtu_probe() noexcept {
    const auto buffer = device_.pending < device_.max_pending() ? take_buffer() : std::nullopt;
    if (!buffer) {  // Other peers hold them all. The session's first exchange will have to do.
        phase_ = Phase::open;
        return;
    }
    std::byte* room = device_.buffers().at(*buffer);
    std::memset(room, 0, packet_size_);
    new (room) Header{peer_number_, 1};
    ibv_sge sge = device_.buffers().sge(*buffer, packet_size_);
    ibv_send_wr request = describe({buffer}, sge, IBV_WR_SEND);
    post({&request, 1});
}

std::size_t QueuePair::largest_chunk(RmaTransport::Direction direction,
                                     std::span<std::byte> whole) const noexcept {
    Registrations& registrations = devices_.registrations();
    const bool is_copied =
        whole.size() <= max_copied && !registrations.cache().takes(whole.size()) &&
        !registrations.find_in_region(ports_.ours, whole, direction == RmaTransport::Direction::in);
    return is_copied ? device_.buffers().size() : SIZE_MAX;
}

// Memory outside any region is copied through a buffer if it fits, and is pinned otherwise.
std::optional<ibv_sge> QueuePair::local_side_of(const Op& op, Work& work) noexcept {
    const bool inward = work.kind == Work::Kind::read;
    Registrations& registrations = devices_.registrations();
    if (const auto sge = registrations.find_in_region(ports_.ours, op.local, inward)) return sge;
    if (op.local.size() > device_.buffers().size()) {
        work.pinned = registrations.pin(ports_.ours, op.local, op.whole, inward);
        if (!work.pinned) return std::nullopt;
        return ibv_sge{reinterpret_cast<std::uintptr_t>(op.local.data()),
                       std::uint32_t(op.local.size()), work.pinned->lkey};
    }
    if (work.buffer = take_buffer(); !work.buffer) return std::nullopt;
    if (inward) work.copy_out = op.local;
    if (!inward) std::ranges::copy(op.local, device_.buffers().at(*work.buffer));
    return device_.buffers().sge(*work.buffer, op.local.size());
}

Rdma::Started QueuePair::start(const Op& op) noexcept {
    // Resources that other queue pairs hold bring no wake-up when they are freed.
    const auto lack_of_room = [this] {
        return phase_ != Phase::open || error_ || awaits_completion() ? Started::no_room
                                                                      : Started::cannot;
    };
    // Half of the send queue is kept for the byte stream.
    if (!has_room() || posted_ - completed_ >= depth / 2) return lack_of_room();
    const bool inward = op.direction == RmaTransport::Direction::in;
    const bool goes_inline = !inward && op.local.size() <= inline_size_;
    Work work{.kind = inward ? Work::Kind::read : Work::Kind::write};
    std::optional<ibv_sge> sge = goes_inline
                                     ? ibv_sge{reinterpret_cast<std::uintptr_t>(op.local.data()),
                                               std::uint32_t(op.local.size()), 0}
                                     : local_side_of(op, work);
    if (!sge) return lack_of_room();

    ibv_send_wr request =
        describe(std::move(work), *sge, inward ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE);
    request.wr.rdma = {op.address, op.rkey};
    if (goes_inline) request.send_flags |= IBV_SEND_INLINE;
    post({&request, 1});
    has_unflushed_write_ = !inward;
    flush_writes();
    return Started::yes;
}

// One at a time, so that a stream of writes shares them. Each completion calls this again.
void QueuePair::flush_writes() noexcept {
    if (!has_unflushed_write_ || is_flushing_ || !has_room()) return;
    has_unflushed_write_ = false;
    is_flushing_ = true;
    ibv_sge sge = device_.buffers().scratch();
    ibv_send_wr request = describe({.kind = Work::Kind::flush}, sge, IBV_WR_RDMA_READ);
    request.wr.rdma = {0, flush_rkey_};
    post({&request, 1});
}

std::optional<Status> QueuePair::finished() noexcept {
    if (rdma_ops_done_ > 0) {
        --rdma_ops_done_;
        return FERRY_DONE;
    }
    return std::exchange(rdma_op_refused_, false) ? std::optional(FERRY_BAD_KEY) : std::nullopt;
}

bool QueuePair::has_room() const noexcept {
    return phase_ == Phase::open && !error_ && posted_ - completed_ < depth &&
           device_.pending < device_.max_pending();
}

std::optional<Buffers::Index> QueuePair::take_buffer() noexcept {
    const auto buffer =
        buffers_held_ < max_buffers_held ? device_.buffers().take_for_sending() : std::nullopt;
    buffers_held_ += buffer ? 1 : 0;
    return buffer;
}

ibv_send_wr QueuePair::describe(Work work, ibv_sge& sge, ibv_wr_opcode opcode) noexcept {
    work_[posted_ % depth] = std::move(work);
    ++device_.pending;
    ++unsignalled_;
    return {
        .wr_id = Buffers::max_count + posted_++, .sg_list = &sge, .num_sge = 1, .opcode = opcode};
}

// Rings the doorbell once. The last request is signalled if one is awaited or room is running out.
void QueuePair::post(std::span<ibv_send_wr> requests) noexcept {
    if (requests.empty()) return;
    bool signals = unsignalled_ >= signal_interval || device_.pending > device_.max_pending() / 2;
    for (std::size_t i = 0; i < requests.size(); ++i) {
        const Work& work = work_[(requests[i].wr_id - Buffers::max_count) % depth];
        signals |= work.buffer || work.kind != Work::Kind::send;
        requests[i].next = i + 1 < requests.size() ? &requests[i + 1] : nullptr;
    }
    if (signals) {
        requests.back().send_flags |= IBV_SEND_SIGNALED;
        unsignalled_ = 0;
    }
    ibv_send_wr* refused = nullptr;
    if (const int error = ibv_post_send(connection_->qp.get(), requests.data(), &refused))
        fail(make_error(Fault::post_send, verb_error(error).value()));
}

}  // namespace ferry::openib
