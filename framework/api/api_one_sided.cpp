// The C entry points for regions and the operations on them.
#include <bit>

#include "framework/api/api.hpp"

using namespace ferry;
using namespace ferry::api;

namespace {

template <typename... Arguments>
Status make_region(worker::Worker& worker, const worker::Endpoint* reader, ferry_region** region,
                   Arguments... arguments) noexcept {
    *region = nullptr;
    return guarded([&] {
        auto made = std::make_unique<rma::Region>(worker, arguments...);
        const poll::BiasedLock::OwnerGuard guard(worker.lock());
        *region = &worker.add_region(std::move(made), reader);
        return FERRY_DONE;
    });
}

// Completes `params` with the region that the key names, and starts the operation.
[[gnu::always_inline]] inline Status start(ferry_endpoint* endpoint, rma::RmaRequest params,
                                           const void* local, const ferry_key* key,
                                           ferry_request* request) noexcept {
    if (request == nullptr) return FERRY_INVALID;
    const auto fields = std::bit_cast<rma::KeyFields>(*key);
    params.region = fields.name;
    params.wants_mapping = fields.mappable != 0;
    auto* bytes = static_cast<std::byte*>(const_cast<void*>(local));
    return on_endpoint(endpoint, [&](worker::Endpoint& peer) {
        return peer.start(params, bytes, *request, fields);
    });
}

}  // namespace

ferry_status ferry_register(ferry_context* context, void* base, size_t size, unsigned access,
                            ferry_region** region) {
    if ((base == nullptr && size > 0) || access > (FERRY_READ | FERRY_WRITE)) return FERRY_INVALID;
    return make_region(inner(context).worker(), nullptr, region,
                       std::span(static_cast<std::byte*>(base), size), access);
}

ferry_status ferry_register_for(ferry_endpoint* endpoint, const void* base, size_t size,
                                ferry_region** region) {
    if (base == nullptr && size > 0) return FERRY_INVALID;
    const std::span memory(static_cast<std::byte*>(const_cast<void*>(base)), size);
    return make_region(static_cast<worker::Worker&>(inner(endpoint).region_owner()),
                       &inner(endpoint), region, memory, FERRY_READ);
}

int ferry_cache_registrations(ferry_context* context, int enabled) {
    worker::Worker& worker = inner(context).worker();
    const poll::BiasedLock::OwnerGuard guard(worker.lock());
    return worker.cache_registrations(enabled != 0) ? 1 : 0;
}

void ferry_forget_memory(ferry_context* context, const void* base, size_t size) {
    inner(context).worker().forget_memory(bytes_at(base, size));
}

ferry_status ferry_allocate(ferry_context* context, size_t size, ferry_region** region) {
    return make_region(inner(context).worker(), nullptr, region, size);
}

void ferry_release(ferry_region* region) {
    if (region == nullptr) return;
    rma::Region& released = *static_cast<rma::Region*>(region);
    released.owner().release(released);
}

void* ferry_region_base(const ferry_region* region) {
    return static_cast<const rma::Region*>(region)->bytes().data();
}

void ferry_region_key(const ferry_region* region, ferry_key* key) {
    *key = static_cast<const rma::Region*>(region)->key();
}

ferry_status ferry_number_region(ferry_region* region, uint64_t number) {
    rma::Region& numbered = *static_cast<rma::Region*>(region);
    return guarded(
        [&] { return numbered.owner().set_number(numbered, number) ? FERRY_DONE : FERRY_INVALID; });
}

void ferry_numbered_key(uint64_t number, ferry_key* key) {
    *key = std::bit_cast<ferry_key>(rma::KeyFields{rma::RegionName::of_number(number)});
}

[[gnu::flatten]] ferry_status ferry_put(ferry_endpoint* endpoint, const void* from, size_t size,
                                        const ferry_key* key, uint64_t offset,
                                        ferry_request* request) {
    return start(endpoint, {.kind = rma::RmaRequest::Kind::put, .offset = offset, .length = size},
                 from, key, request);
}

[[gnu::flatten]] ferry_status ferry_get(ferry_endpoint* endpoint, void* into, size_t size,
                                        const ferry_key* key, uint64_t offset,
                                        ferry_request* request) {
    return start(endpoint, {.kind = rma::RmaRequest::Kind::get, .offset = offset, .length = size},
                 into, key, request);
}

[[gnu::flatten]] ferry_status ferry_atomic(ferry_endpoint* endpoint, const ferry_update* update,
                                           void* before, const ferry_key* key, uint64_t offset,
                                           ferry_request* request) {
    if ((update->size != 4 && update->size != 8) || unsigned(update->op) > FERRY_COMPARE_SWAP)
        return FERRY_INVALID;
    const rma::RmaRequest params{.kind = rma::RmaRequest::Kind::atomic,
                                 .op = static_cast<std::uint8_t>(update->op),
                                 .offset = offset,
                                 .length = update->size,
                                 .operand = update->operand,
                                 .compare = update->compare};
    return start(endpoint, params, before, key, request);
}

ferry_status ferry_flush(ferry_endpoint* endpoint, ferry_request* request) {
    if (request == nullptr) return FERRY_INVALID;
    return on_endpoint(endpoint,
                       [&](worker::Endpoint& peer) { return peer.start_flush(*request); });
}

ferry_status ferry_ping(ferry_endpoint* endpoint, ferry_request* request) {
    const ferry_key none{};
    return start(endpoint, {.kind = rma::RmaRequest::Kind::probe}, nullptr, &none, request);
}
