// The module and its peers.
#include "module.hpp"

#include <cstdio>

#include "find_variable.hpp"

namespace ferry::openmpi {
namespace {

// Every peer is reported as reachable. The first send finds out whether it is.
int add_procs(mca_btl_base_module_t* base, std::size_t count, opal_proc_t** procs,
              mca_btl_base_endpoint_t** endpoints, opal_bitmap_t* reachable) noexcept try {
    Module& module = Module::of(base);
    if (module.after_fence) std::exchange(module.after_fence, nullptr)();
    for (std::size_t i = 0; i < count; ++i) {
        ferry_endpoint* peer = module.endpoint_for(procs[i]->proc_name);
        endpoints[i] = reinterpret_cast<mca_btl_base_endpoint_t*>(peer);
        if (reachable != nullptr) opal_bitmap_set_bit(reachable, static_cast<int>(i));
        const std::lock_guard lock(module.mutex);
        module.procs[peer] = procs[i];
    }
    return OPAL_SUCCESS;
} catch (const std::exception&) {
    return OPAL_ERROR;
}

// The link stays open, since what was sent on it may still be in flight.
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

Recovery recovery_in_force() noexcept {
    if (is_enabled("mpi_ft_enable")) return Recovery::ulfm;
    return is_enabled("orte_enable_recovery") ? Recovery::launcher : Recovery::none;
}

}  // namespace

Module::Module(mca_btl_base_component_t& component, Context opened, bool thread_safe)
    : mca_btl_base_module_t{},
      small_fragments(thread_safe),
      large_fragments(thread_safe),
      transfers(thread_safe),
      recovery(recovery_in_force()),
      is_thread_safe(thread_safe),
      has_background_handlers(opened.parameter("btl_base_background_handlers") == "1"),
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
    set_message_functions(*this);
    set_rdma_functions(*this);
    context.on_end([this](Endpoint peer, Status status, std::string_view /*why*/) {
        on_peer_end(peer.handle(), status);
    });
}

}  // namespace ferry::openmpi
