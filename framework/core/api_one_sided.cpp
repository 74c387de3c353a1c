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

// `order` has yet to be given its region.
[[gnu::always_inline]] inline Status start(ferry_endpoint* endpoint, Order order, const void* local,
                                           const ferry_key* key, ferry_request* request) noexcept {
    if (request == nullptr) return FERRY_INVALID;
    const auto fields = std::bit_cast<ferry::session::KeyFields>(*key);
    order.region = fields.name;
    order.wants_mapping = fields.mappable != 0;
    auto* bytes = static_cast<std::byte*>(const_cast<void*>(local));
    return core::on_endpoint(
        endpoint, [&](core::Endpoint& peer) { return peer.start(order, bytes, *request, fields); });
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
    return start(endpoint, {.kind = Order::Kind::put, .offset = offset, .length = size}, from, key,
                 request);
}

ferry_status ferry_get(ferry_endpoint* endpoint, void* into, size_t size, const ferry_key* key,
                       uint64_t offset, ferry_request* request) {
    return start(endpoint, {.kind = Order::Kind::get, .offset = offset, .length = size}, into, key,
                 request);
}

ferry_status ferry_atomic(ferry_endpoint* endpoint, const ferry_update* update, void* before,
                          const ferry_key* key, uint64_t offset, ferry_request* request) {
    if ((update->size != 4 && update->size != 8) || unsigned(update->op) > FERRY_COMPARE_SWAP)
        return FERRY_INVALID;
    const Order order{.kind = Order::Kind::atomic,
                      .op = static_cast<std::uint8_t>(update->op),
                      .offset = offset,
                      .length = update->size,
                      .first = update->operand,
                      .second = update->compare};
    return start(endpoint, order, before, key, request);
}

ferry_status ferry_flush(ferry_endpoint* endpoint, ferry_request* request) {
    if (request == nullptr) return FERRY_INVALID;
    return core::on_endpoint(endpoint,
                             [&](core::Endpoint& peer) { return peer.start_flush(*request); });
}
