// The C entry points for contexts, messages and progress.
#include "framework/api/api.hpp"

#include <fcntl.h>

#include <cstdio>

#include "framework/api/caller_structs.hpp"
#include "framework/config.hpp"

using namespace ferry;
using namespace ferry::api;

namespace {

// Occupies whichever of descriptors 0, 1 and 2 are closed until the result is destroyed, so that
// the libraries under ferry do not take them and then receive what the program prints.
auto occupy_standard_descriptors() {
    static std::mutex mutex;  // Threads that open at once share the placeholders.
    static unsigned users = 0;
    static std::vector<int> held;
    const std::lock_guard lock(mutex);
    int number = -1;
    while ((number = open("/", O_PATH | O_CLOEXEC)) >= 0 && number <= STDERR_FILENO)
        held.push_back(number);
    if (number >= 0) close(number);
    ++users;
    return ScopeExit([] {
        const std::lock_guard last(mutex);
        if (--users > 0) return;
        for (const int each : std::exchange(held, {})) close(each);
    });
}

// Runs `set_up(log)`, and turns what it throws into a message and a status.
template <typename SetUp>
Status with_log(const ferry_options& options, SetUp set_up) {
    const auto placeholders = occupy_standard_descriptors();
    const auto log = std::make_shared<Log>(options);
    try {
        log->start();
        return set_up(log);
    } catch (const Error& error) {
        return error.status();
    } catch (const std::exception& error) {
        log->say(help::render("system-error", {{"error", error.what()}}));
    }
    return FERRY_NO_RESOURCES;
}

// Out of line, so that the fast path of ferry_send() need not save its arguments across a call.
[[gnu::noinline]] Status send_in_general(worker::Endpoint& peer, Tag tag, const void* header,
                                         std::size_t header_size, const void* payload,
                                         std::size_t payload_size,
                                         ferry_request* request) noexcept {
    const poll::BiasedLock::OwnerGuard guard(peer.lock());
    const Bytes first = bytes_at(header, header_size);
    const Bytes second = bytes_at(payload, payload_size);
    return request == nullptr ? peer.send(tag, first, second)
                              : peer.send(tag, first, second, *request);
}

}  // namespace

const char* ferry_status_text(ferry_status status) {
    switch (status) {
        case FERRY_DONE: return "done";
        case FERRY_POSTED: return "posted";
        case FERRY_AGAIN: return "try again";
        case FERRY_TIMEOUT: return "timed out";
        case FERRY_NO_CREDIT: return "out of credit";
        case FERRY_INVALID: return "invalid argument or call";
        case FERRY_TOO_LARGE: return "message too large";
        case FERRY_BAD_SETTING: return "bad setting";
        case FERRY_BAD_LAUNCH: return "unusable launcher";
        case FERRY_NO_RESOURCES: return "out of system resources";
        case FERRY_UNREACHABLE: return "peer unreachable";
        case FERRY_PEER_LOST: return "peer lost";
        case FERRY_CLOSED: return "closed";
        case FERRY_BAD_KEY: return "no such region";
        case FERRY_OUT_OF_RANGE: return "outside the region";
        case FERRY_DENIED: return "access denied by the region";
        case FERRY_MISALIGNED: return "misaligned atomic";
        case FERRY_BAD_BUFFER: return "bad address in a buffer";
        case FERRY_TRUNCATED: return "message truncated";
        case FERRY_CANCELED: return "canceled";
    }
    return "unknown status";
}

const char* ferry_version() {
    return config::version;
}

void ferry_lookup_answer(ferry_lookup* lookup, const void* record, size_t size) {
    guarded([&] {
        wireup::answer_lookup(lookup, bytes_at(record, record == nullptr ? 0 : size));
        return FERRY_DONE;
    });
}

ferry_status ferry_open_sized(const ferry_options* options, ferry_context** context,
                              size_t setting_size, size_t modex_size) {
    if (context == nullptr) return FERRY_INVALID;
    *context = nullptr;
    return guarded([&] {
        const CallerOptions checked(options, setting_size, modex_size);
        return with_log(checked.get(), [&](const auto& log) {
            *context = new api::Context(checked.get(), log);
            return FERRY_DONE;
        });
    });
}

ferry_status(ferry_open)(const ferry_options* options, ferry_context** context) {
    return ferry_open_sized(options, context, minimum_size<ferry_setting>,
                            minimum_size<ferry_modex>);
}

ferry_status ferry_close(ferry_context* context) {
    if (context == nullptr || inner(context).worker().is_inherited()) return FERRY_DONE;
    if (inner(context).worker().is_in_callback()) return FERRY_INVALID;
    const std::unique_ptr<api::Context> owner(&inner(context));
    return guarded([&] { return owner->close(); });
}

const char* ferry_job(const ferry_context* context) {
    return inner(context).membership().job.c_str();
}

uint32_t ferry_rank(const ferry_context* context) {
    return inner(context).membership().rank;
}

uint32_t ferry_size(const ferry_context* context) {
    return inner(context).membership().size;
}

ferry_status ferry_add_job(ferry_context* context, const char* job, uint32_t size) {
    if (!is_job_name(job) || size == 0 || inner(context).address()) return FERRY_INVALID;
    return guarded([&] {
        inner(context).worker().add_job(job, size);
        return FERRY_DONE;
    });
}

const char* ferry_parameter(const ferry_context* context, const char* name) {
    const auto& entries = inner(context).parameters().entries();
    const auto found = entries.find(std::string_view(name));
    return found == entries.end() ? nullptr : found->second.value.c_str();
}

uint64_t ferry_strangers(const ferry_context* context) {
    return inner(context).strangers();
}

ferry_status ferry_get_endpoint(ferry_context* context, const char* job, uint32_t rank,
                                ferry_endpoint** endpoint) {
    *endpoint = nullptr;
    if (inner(context).address() && (job != nullptr || rank != ferry_rank(context)))
        return FERRY_INVALID;
    return guarded([&] {
        *endpoint =
            inner(context).worker().endpoint({job != nullptr ? job : ferry_job(context), rank});
        return *endpoint != nullptr ? FERRY_DONE : FERRY_INVALID;
    });
}

ferry_status ferry_get_address(const ferry_context* context, ferry_address* address) {
    if (!inner(context).address()) return FERRY_INVALID;
    *address = inner(context).address()->encode();
    return FERRY_DONE;
}

ferry_status ferry_get_endpoint_at(ferry_context* context, const ferry_address* address,
                                   ferry_endpoint** endpoint) {
    *endpoint = nullptr;
    const auto decoded = net::ContactAddress::decode(*address);
    if (!inner(context).address() || !decoded) return FERRY_INVALID;
    return guarded([&] {
        *endpoint = inner(context).endpoint_at(*decoded);
        return FERRY_DONE;
    });
}

size_t ferry_address_text(const ferry_address* address, char* text, size_t size) try {
    const auto decoded = net::ContactAddress::decode(*address);
    return size_t(std::snprintf(text, size, "%s", decoded ? decoded->text().c_str() : ""));
} catch (const std::bad_alloc&) {
    return 0;
}

ferry_status ferry_connect(ferry_endpoint* endpoint) {
    return on_endpoint(endpoint, [](worker::Endpoint& peer) { return peer.connect(); });
}

void ferry_abandon(ferry_endpoint* endpoint) {
    on_endpoint(endpoint, [](worker::Endpoint& peer) {
        peer.abandon();
        return FERRY_DONE;
    });
}

const char* ferry_endpoint_job(const ferry_endpoint* endpoint) {
    return inner(endpoint).name().job.c_str();
}

uint32_t ferry_endpoint_rank(const ferry_endpoint* endpoint) {
    return inner(endpoint).name().rank;
}

void ferry_endpoint_counters_sized(ferry_endpoint* endpoint, ferry_counters* counters,
                                   size_t counters_size) {
    const poll::BiasedLock::OwnerGuard guard(inner(endpoint).lock());
    write_struct(inner(endpoint).counters(), counters, counters_size);
}

void(ferry_endpoint_counters)(ferry_endpoint* endpoint, ferry_counters* counters) {
    ferry_endpoint_counters_sized(endpoint, counters, minimum_size<ferry_counters>);
}

void ferry_set_end_handler(ferry_context* context, ferry_end_handler* handler, void* user) {
    const poll::BiasedLock::OwnerGuard guard(inner(context).worker().lock());
    inner(context).worker().dispatcher().set_end_handler(handler, user);
}

void ferry_set_handler(ferry_context* context, uint8_t tag, ferry_handler* handler, void* user) {
    const poll::BiasedLock::OwnerGuard guard(inner(context).worker().lock());
    inner(context).worker().dispatcher().set_handler(tag, handler, user);
}

size_t ferry_eager_limit(const ferry_context* context) {
    return inner(context).eager_limit();
}

[[gnu::flatten]] ferry_status ferry_send(ferry_endpoint* endpoint, uint8_t tag, const void* header,
                                         size_t header_size, const void* payload,
                                         size_t payload_size, ferry_request* request) {
    if (header_size > FERRY_MAX_MESSAGE || payload_size > FERRY_MAX_MESSAGE - header_size) {
        return FERRY_TOO_LARGE;
    }
    worker::Endpoint& peer = inner(endpoint);
    if (request == nullptr && peer.lock().try_enter()) [[likely]] {
        const Status status =
            peer.send(tag, bytes_at(header, header_size), bytes_at(payload, payload_size));
        peer.lock().exit_fast();
        return status;
    }
    return send_in_general(peer, tag, header, header_size, payload, payload_size, request);
}

ferry_status ferry_send_packed(ferry_endpoint* endpoint, uint8_t tag, size_t size,
                               ferry_packer* pack, void* user) {
    if (size > FERRY_MAX_MESSAGE) return FERRY_TOO_LARGE;
    const auto fill = [&](std::byte* room) { return std::min(pack(user, room, size), size); };
    return on_endpoint(endpoint,
                       [&](worker::Endpoint& peer) { return peer.send_packed(tag, size, fill); });
}

unsigned ferry_progress(ferry_context* context) {
    return inner(context).waiter().progress().events;
}

void ferry_write_batches(ferry_context* context) {
    worker::Worker& worker = inner(context).worker();
    if (!worker.poller().has_batch()) [[likely]]
        return;
    const poll::BiasedLock::OwnerGuard guard(worker.lock());
    worker.poller().write_batch();
}

unsigned ferry_poll(ferry_context* context) {
    if (inner(context).waiter().is_over_quota()) return ferry_progress(context);
    return inner(context).worker().progress().events;
}

ferry_status ferry_wait(ferry_context* context, ferry_condition* ready, void* user,
                        int timeout_ms) {
    return guarded([&] {
        return inner(context).waiter().wait(ready, user, std::chrono::milliseconds(timeout_ms));
    });
}

void ferry_stop_background_handlers(ferry_context* context) {
    inner(context).worker().stop_background_handlers();
}

int ferry_wait_descriptor(const ferry_context* context) {
    return inner(context).wait_descriptor();
}

ferry_status ferry_arm(ferry_context* context) {
    const auto arming = inner(context).worker().arm(poll::Wakeup::Sleeper::external);
    return arming == worker::Worker::Arming::done ? FERRY_DONE : FERRY_AGAIN;
}

ferry_status ferry_inspect_sized(const ferry_options* options, const ferry_inspector* inspector,
                                 size_t setting_size, size_t modex_size, size_t inspector_size) {
    if (inspector == nullptr) return FERRY_INVALID;
    return guarded([&] {
        const CallerOptions checked(options, setting_size, modex_size);
        const auto callbacks = read_struct<ferry_inspector>(inspector, inspector_size);
        return with_log(checked.get(), [&](const auto& log) {
            const Machine machine;  // No links are made, so the topology is not loaded.
            const Configuration configuration(checked.get(), machine);
            inspect(configuration, callbacks);
            for (const help::Text& notice : configuration.notices.texts()) log->say(notice);
            return configuration.notices.status();
        });
    });
}

ferry_status(ferry_inspect)(const ferry_options* options, const ferry_inspector* inspector) {
    return ferry_inspect_sized(options, inspector, minimum_size<ferry_setting>,
                               minimum_size<ferry_modex>, minimum_size<ferry_inspector>);
}

ferry_status ferry_survey(ferry_context* context, ferry_endpoint* const* peers, size_t count,
                          int timeout_ms, ferry_path_handler* found, void* user) {
    api::Context& self = inner(context);
    if (found == nullptr || timeout_ms <= 0 || self.worker().is_in_callback()) return FERRY_INVALID;
    return guarded([&] {
        return self.survey({peers, count}, std::chrono::milliseconds(timeout_ms), found, user);
    });
}
