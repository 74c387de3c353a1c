// The C entry points for regions and the operations on them.
#include <bit>

#include "framework/core/api.hpp"

namespace core = ferry::core;
using ferry::Status;
using ferry::session::Order;

namespace {

template <typename... Arguments>
Status make_region(ferry_context* context, ferry_region** region, Arguments... arguments) noexcept {
    *region = nullptr;
    return core::guarded([&] {
        core::Engine& engine = core::inner(context).engine();
        *region = &engine.add_region(std::make_unique<core::Region>(engine, arguments...));
        return FERRY_DONE;
    });
}

Order order_for(Order::Kind kind, const ferry_key* key, std::uint64_t offset,
                std::uint64_t length) noexcept {
    const auto fields = std::bit_cast<ferry::session::KeyFields>(*key);
    return {.region = fields.name,
            .kind = kind,
            .wants_mapping = fields.mappable != 0,
            .offset = offset,
            .length = length};
}

Status start(ferry_endpoint* endpoint, const Order& order, const void* local,
             ferry_request* request, const ferry_key* key = nullptr) noexcept {
    if (request == nullptr) return FERRY_INVALID;
    auto* bytes = static_cast<std::byte*>(const_cast<void*>(local));
    const auto remote = key == nullptr
                            ? std::nullopt
                            : std::bit_cast<ferry::session::KeyFields>(*key).locate(order);
    return core::on_endpoint(
        endpoint, [&](core::Endpoint& peer) { return peer.start(order, bytes, *request, remote); });
}

}  // namespace

ferry_status ferry_register(ferry_context* context, void* base, size_t size, unsigned access,
                            ferry_region** region) {
    if ((base == nullptr && size > 0) || access > (FERRY_READ | FERRY_WRITE)) return FERRY_INVALID;
    return make_region(context, region, std::span(static_cast<std::byte*>(base), size), access);
}

ferry_status ferry_allocate(ferry_context* context, size_t size, ferry_region** region) {
    return make_region(context, region, size);
}

void ferry_release(ferry_region* region) {
    if (region == nullptr) return;
    core::Region& released = *static_cast<core::Region*>(region);
    if (!released.owner().is_inherited()) released.owner().release(released);
}

void* ferry_region_base(const ferry_region* region) {
    return static_cast<const core::Region*>(region)->bytes().data();
}

void ferry_region_key(const ferry_region* region, ferry_key* key) {
    *key = static_cast<const core::Region*>(region)->key();
}

ferry_status ferry_put(ferry_endpoint* endpoint, const void* from, size_t size,
                       const ferry_key* key, uint64_t offset, ferry_request* request) {
    return start(endpoint, order_for(Order::Kind::put, key, offset, size), from, request, key);
}

ferry_status ferry_get(ferry_endpoint* endpoint, void* into, size_t size, const ferry_key* key,
                       uint64_t offset, ferry_request* request) {
    return start(endpoint, order_for(Order::Kind::get, key, offset, size), into, request, key);
}

ferry_status ferry_atomic(ferry_endpoint* endpoint, const ferry_update* update, void* before,
                          const ferry_key* key, uint64_t offset, ferry_request* request) {
    if ((update->size != 4 && update->size != 8) || unsigned(update->op) > FERRY_COMPARE_SWAP)
        return FERRY_INVALID;
    Order order = order_for(Order::Kind::atomic, key, offset, update->size);
    order.op = static_cast<std::uint8_t>(update->op);
    order.first = update->operand;
    order.second = update->compare;
    return start(endpoint, order, before, request);
}

ferry_status ferry_flush(ferry_endpoint* endpoint, ferry_request* request) {
    return start(endpoint, {.kind = Order::Kind::flush}, nullptr, request);
}
