#include "framework/rma/origin.hpp"

#include <cstring>

namespace ferry::rma {

namespace {

using Kind = RmaRequest::Kind;
using Hint = RmaTransport::Hint;

// Zero copy has costs that come after its timing. It must be validated, and it leaves the target's
// memory in the origin's caches, which slows the target's next writes.
constexpr float zero_copy_weight = 1.3F;

// Each copy takes time to reach full speed, which favours long chunks. But the peer is idle until
// the first has arrived, so a short transfer gets shorter ones.
constexpr std::size_t short_chunk = RmaTransport::copy_in_out_chunk / 2;
constexpr std::size_t min_long_chunks = 4;

// A put's bytes would be in the target's region before anyone could validate them.
bool offers_zero_copy(const RmaTransport& transport, const Operation& operation,
                      std::size_t chunk) noexcept {
    return operation.request.kind == Kind::get && transport.offers_zero_copy(chunk);
}

Hint choose_hint(Operation& operation, const RmaTransport& transport, std::size_t chunk) noexcept {
    const Protocol protocol = operation.measurement.protocol;
    if (protocol == Protocol::non_temporal) return Hint::non_temporal;
    if (protocol != Protocol::single_copy || !offers_zero_copy(transport, operation, chunk))
        return Hint::none;
    operation.needs_validation = true;
    operation.measurement.weight = zero_copy_weight;
    return Hint::zero_copy;
}

}  // namespace

Operation* Origin::next() noexcept {
    while (true) {
        // An operation that is repeated goes ahead of all that have not begun, and so ahead of any
        // flush that came after it.
        const bool between_operations = waiting_.empty() || waiting_.front().issued == 0;
        while (between_operations && !repeats_.empty()) waiting_.push_front(repeats_.pop());
        if (waiting_.empty()) return nullptr;
        if (waiting_.front().request.kind != Kind::flush) return &waiting_.front();
        if (chunks_in_flight_ > 0) return nullptr;
        dispatcher_.complete(waiting_.pop(), FERRY_DONE);
    }
}

bool Origin::issue(InflightQueue& inflight, TxBatch& batch, std::uint64_t measured_size) noexcept {
    Operation& operation = waiting_.front();
    std::uint64_t size =
        measured_size > 0 ? measured_size : operation.request.length - operation.issued;
    if (operation.request.kind != Kind::atomic) size = next_chunk(batch.transport, size);
    if (!issue(InflightQueue::Chunk::next_of(operation, size, measured_size > 0), inflight, batch))
        return false;
    operation.request.wants_mapping = 0;
    take_chunk(size);
    return true;
}

std::uint64_t Origin::next_chunk(const RmaTransport& transport, std::uint64_t most) noexcept {
    Operation& operation = waiting_.front();
    const RmaTransport::Direction direction = direction_of(operation.request);
    const std::size_t largest = transport.chunk(direction, most);
    if (largest <= short_chunk) return largest;
    const bool has_single_copy = transport.has_single_copy();
    if (operation.issued == 0 && !operation.is_timed &&
        operation.measurement.protocol == Protocol::single_copy &&
        (has_single_copy || offers_zero_copy(transport, operation, largest))) {
        operation.is_timed = true;
        operation.measurement =
            tuner_.begin(direction, operation.request.length, Clock::now(), has_single_copy);
    }
    constexpr std::size_t long_chunk = RmaTransport::copy_in_out_chunk;
    const bool is_whole =
        operation.measurement.protocol == Protocol::single_copy && largest > long_chunk;
    if (is_whole || !has_single_copy) return largest;
    const bool is_long = operation.request.length >= min_long_chunks * long_chunk;
    return std::min(largest, is_long ? long_chunk : short_chunk);
}

InflightQueue::Chunk Origin::take_chunk(std::uint64_t size, bool measured) noexcept {
    Operation& operation = waiting_.front();
    const auto chunk = InflightQueue::Chunk::next_of(operation, size, measured);
    operation.issued += size;
    ++operation.chunks_in_flight;
    ++chunks_in_flight_;
    if (operation.issued == operation.request.length) waiting_.pop();
    return chunk;
}

bool Origin::issue(InflightQueue::Chunk chunk, InflightQueue& inflight, TxBatch& batch) noexcept {
    if (inflight.chunks.size() == inflight.limit || !inflight.chunks.make_room()) return false;
    const bool outward = chunk.direction == RmaTransport::Direction::out;
    RmaRequest request{.kind = Kind::probe, .chunk_size = outward ? 0 : chunk.size};
    const std::byte* source = padding.data();
    Hint hint = Hint::none;
    if (chunk.operation != nullptr) {
        request = chunk.operation->request;
        source = chunk.operation->local;
        if (request.kind != Kind::atomic) {
            request.chunk_offset = chunk.at;
            request.chunk_size = chunk.size;
        }
        if (chunk.operation->is_timed) [[unlikely]] {
            hint = choose_hint(*chunk.operation, batch.transport, chunk.size);
            request.hint = std::uint8_t(hint) & 127U;
        }
    }
    if (!batch.post(bytes_of(request), outward ? Bytes(source + chunk.at, chunk.size) : Bytes(),
                    nullptr, hint))
        return false;
    inflight.chunks.push(chunk);
    return true;
}

std::byte* Origin::rx_buffer_for(InflightQueue& inflight, std::size_t size,
                                 std::size_t packets_ahead) noexcept {
    if (packets_ahead >= inflight.chunks.size()) return nullptr;
    const InflightQueue::Chunk& chunk = inflight.chunks[packets_ahead];
    const bool expected = chunk.operation != nullptr &&
                          chunk.operation->request.kind == Kind::get && size == chunk.size;
    if (!expected) return nullptr;
    Operation& get = *chunk.operation;
    if (get.needs_validation) get.unvalidated = std::max(get.unvalidated, chunk.at + size);
    return get.local + chunk.at;
}

bool Origin::handle_reply(InflightQueue& inflight, const RmaReply& reply, bool payload_copied,
                          RmaTransport& transport) noexcept {
    if (inflight.chunks.empty() || reply.status < FERRY_MISALIGNED || reply.status > FERRY_AGAIN)
        return false;
    const bool failed = reply.status == FERRY_AGAIN || (reply.status >= 0 && !payload_copied);
    if (Operation* operation = inflight.chunks.front().operation) {
        const bool is_atomic = operation->request.kind == Kind::atomic;
        if (is_atomic && failed) return false;  // An atomic must never be repeated.
        if (reply.passed_mapping != 0)
            mappings_.add(operation->request.region, transport.receive_descriptor());
        if (is_atomic && reply.status >= 0 && operation->local != nullptr)
            std::memcpy(operation->local, &reply.old_value, operation->request.length);
    }
    const InflightQueue::Chunk chunk = inflight.chunks.pop();
    if (chunk.measured) inflight.completed[std::size_t(chunk.direction)] += chunk.size;
    complete_chunk(chunk, failed ? FERRY_AGAIN : Status(reply.status));
    return true;
}

void Origin::complete_chunk(const InflightQueue::Chunk& chunk, Status status) noexcept {
    if (chunk.operation == nullptr) return;
    Operation& operation = *chunk.operation;
    --operation.chunks_in_flight;
    --chunks_in_flight_;
    if (status < 0) operation.status = status;
    operation.repeat |= status == FERRY_AGAIN;
    if (is_sending(operation) && (operation.status < 0 || operation.repeat)) waiting_.pop();
    if (!is_sending(operation) && operation.chunks_in_flight == 0)
        finish(operation, chunk.size == 0);
}

// Every chunk that was issued for the operation has completed, and no more will be issued.
void Origin::finish(Operation& operation, bool is_validated) noexcept {
    if (operation.status < 0) return fail(operation, operation.status);
    if (std::exchange(operation.repeat, false)) {
        // Copy-in/copy-out never asks for a repeat, so this cannot go on for ever. If the buffer's
        // address is bad, the plain copy faults in the process that owns it.
        operation.measurement.protocol = Protocol::copy_in_out;
        operation.is_timed = false;
        operation.issued = 0;
        return repeats_.push(operation);
    }
    if (std::exchange(operation.is_timed, false)) {
        tuner_.finish(direction_of(operation.request), operation.request.length,
                      operation.measurement, Clock::now());
    }
    if (operation.needs_validation && !is_validated) return repeats_.push(operation);
    dispatcher_.complete(operation, FERRY_DONE);
}

// What has arrived by zero copy may be what the target has since put in that memory.
void Origin::fail(Operation& operation, Status status) noexcept {
    if (status != FERRY_BAD_BUFFER && !is_abandoned_)
        std::fill_n(operation.local, operation.unvalidated, std::byte{});
    dispatcher_.complete(operation, status);
}

void Origin::fail_waiting(Status status) noexcept {
    while (!repeats_.empty()) fail(repeats_.pop(), status);
    while (!waiting_.empty()) fail(waiting_.pop(), status);
}

}  // namespace ferry::rma
