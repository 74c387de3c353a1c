// The module's peers, and their loss.
#include "module.hpp"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <thread>

namespace ferry::openmpi {
namespace {

ferry_endpoint* endpoint_for(Module& module, const opal_process_name_t& name) {
    if (name.jobid == opal_proc_local_get()->proc_name.jobid)
        return module.context.endpoint(name.vpid).handle();
    // Open MPI does not say how large another job is, only which of its ranks matter.
    const std::string job = namespace_of(name.jobid);
    module.context.add_job(job, name.vpid + 1);
    return module.context.endpoint(name.vpid, job.c_str()).handle();
}

// Every peer is claimed at once. Whether it can be reached is found out by the first send.
int add_procs(mca_btl_base_module_t* base, std::size_t count, opal_proc_t** procs,
              mca_btl_base_endpoint_t** endpoints, opal_bitmap_t* reachable) noexcept try {
    Module& module = Module::of(base);
    for (std::size_t i = 0; i < count; ++i) {
        ferry_endpoint* peer = endpoint_for(module, procs[i]->proc_name);
        endpoints[i] = reinterpret_cast<mca_btl_base_endpoint_t*>(peer);
        if (reachable != nullptr) opal_bitmap_set_bit(reachable, static_cast<int>(i));
        const std::lock_guard lock(module.mutex);
        module.procs[peer] = procs[i];
    }
    return OPAL_SUCCESS;
} catch (const std::exception&) {
    return OPAL_ERROR;
}

// The link stays: what was sent on it may still be on its way.
int del_procs(mca_btl_base_module_t* base, std::size_t count, opal_proc_t** /*procs*/,
              mca_btl_base_endpoint_t** endpoints) noexcept {
    Module& module = Module::of(base);
    const std::lock_guard lock(module.mutex);
    for (std::size_t i = 0; i < count; ++i) module.procs.erase(Module::peer(endpoints[i]));
    return OPAL_SUCCESS;
}

int register_error(mca_btl_base_module_t* base,
                   mca_btl_base_module_error_cb_fn_t callback) noexcept {
    Module::of(base).on_error = callback;
    return OPAL_SUCCESS;
}

void dump(mca_btl_base_module_t* /*base*/, mca_btl_base_endpoint_t* endpoint,
          int /*verbose*/) noexcept {
    if (endpoint == nullptr) return;
    const Endpoint peer(Module::peer(endpoint));
    const ferry_counters counted = peer.counters();
    std::fprintf(stderr, "ferry: rank %u over %s: %lu messages sent, %lu received\n", peer.rank(),
                 counted.component, counted.messages_sent, counted.messages_received);
}

// By mpirun 4's --enable-recovery. Open MPI 5's fault tolerance takes a loss from the error
// callback.
bool is_recovery_enabled() noexcept {
    const bool* enabled = nullptr;
    mca_base_var_get_value(mca_base_var_find("orte", "orte", nullptr, "enable_recovery"), &enabled,
                           nullptr, nullptr);
    return enabled != nullptr && *enabled;
}

// Open MPI 5 reports an abort through PMIx, which would overtake what is still in stderr's pipe.
void let_launcher_read_stderr() noexcept {
    struct stat status {};
    if (fstat(STDERR_FILENO, &status) != 0 || !S_ISFIFO(status.st_mode)) return;
    int unread = 0;
    for (int millis = 0; millis < 1000; ++millis) {
        if (ioctl(STDERR_FILENO, FIONREAD, &unread) != 0 || unread == 0) return;
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
}

}  // namespace

Module::Module(mca_btl_base_component_t& component, Context opened, bool threaded)
    : mca_btl_base_module_t{},
      small_fragments(threaded),
      large_fragments(threaded),
      transfers(threaded),
      survives_losses(is_recovery_enabled()),
      context(std::move(opened)) {
    btl_component = &component;
    // Above all but Open MPI's own self, which keeps a rank's messages to itself if it is selected.
    btl_exclusivity = MCA_BTL_EXCLUSIVITY_HIGH - 1;
    btl_latency = 1;
    btl_bandwidth = 100'000;
    btl_add_procs = add_procs;
    btl_del_procs = del_procs;
    btl_register_error = register_error;
    btl_dump = dump;
    offer_messages(*this);
    offer_one_sided(*this);
    context.on_end([this](Endpoint lost, Status status, std::string_view /*why*/) {
        if (status != FERRY_CLOSED && !survives_losses) fail(lost.handle(), status);
    });
}

void Module::fail(ferry_endpoint* peer, Status status) noexcept {
    if (finalizing.load(std::memory_order_relaxed) || on_error == nullptr) return;
    ferry_connect(peer);  // Has ferry explain a loss that it has kept quiet about.
    let_launcher_read_stderr();
    std::array<char, 100> text{};
    std::snprintf(text.data(), text.size(), "ferry: rank %u: %s", ferry_endpoint_rank(peer),
                  ferry_status_text(status));
    std::unique_lock lock(mutex);
    const auto found = procs.find(peer);
    opal_proc_t* proc = found == procs.end() ? nullptr : found->second;
    lock.unlock();
    on_error(this, MCA_BTL_ERROR_FLAGS_FATAL, proc, text.data());
}

}  // namespace ferry::openmpi
