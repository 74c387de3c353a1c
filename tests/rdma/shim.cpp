#include "tests/rdma/shim.hpp"

#include <dlfcn.h>
#include <infiniband/verbs.h>

#include <thread>
#include <utility>

namespace {

using ferry::test::Shim;

std::atomic<Shim*> current = nullptr;
std::atomic<decltype(ibv_context_ops::post_send)> providers_post_send = nullptr;

template <typename Function>
Function* real(Function* /*ours*/, const char* name) {
    static void* const library = dlopen("libibverbs.so.1", RTLD_NOW);
    return reinterpret_cast<Function*>(dlsym(library, name));
}

// Counts a refusal, if `error` is one.
int refuse_with(int error) {
    if (error != 0) ++current.load()->refusals;
    return error;
}

bool fails(std::string_view verb) {
    const Shim* shim = current;
    return shim != nullptr && refuse_with(verb == shim->failing_verb.load() ? 1 : 0) != 0;
}

// True if the call has had to wait.
bool wait_while_held(std::string_view verb, const ibv_qp* queue_pair) {
    Shim* shim = current;
    const std::string_view device = queue_pair->context->device->name;
    const auto is_held = [&] { return verb == shim->held_verb.load(); };
    if (shim == nullptr || !is_held() || device != shim->held_device.load()) return false;
    ++shim->held;
    while (is_held()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return true;
}

int post_send(ibv_qp* queue_pair, ibv_send_wr* request, ibv_send_wr** refused) {
    if (Shim* shim = current) {
        const bool is_rdma = request->opcode != IBV_WR_SEND;
        shim->rdma_posts += is_rdma ? 1 : 0;
        *refused = request;
        if (const int error = refuse_with(shim->send_error)) return error;
        if (const int error = refuse_with(is_rdma ? shim->rdma_error.load() : 0)) return error;
    }
    return providers_post_send.load()(queue_pair, request, refused);
}

}  // namespace

ibv_device** ibv_get_device_list(int* num_devices) {
    return fails(__func__) ? nullptr : real(ibv_get_device_list, __func__)(num_devices);
}

ibv_context* ibv_open_device(ibv_device* device) {
    ibv_context* context = fails(__func__) ? nullptr : real(ibv_open_device, __func__)(device);
    if (context != nullptr) providers_post_send = std::exchange(context->ops.post_send, post_send);
    return context;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
    return fails(__func__) ? -EIO : real(ibv_query_device, __func__)(context, device_attr);
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
    const int error = real(ibv_get_async_event, __func__)(context, event);
    const Shim* shim = current;
    if (error == 0 && shim != nullptr && shim->fatal_events &&
        event->event_type == IBV_EVENT_GID_CHANGE)
        event->event_type = IBV_EVENT_DEVICE_FATAL;
    return error;
}

ibv_pd* ibv_alloc_pd(ibv_context* context) {
    return fails(__func__) ? nullptr : real(ibv_alloc_pd, __func__)(context);
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
    return fails(__func__) ? nullptr : real(ibv_create_comp_channel, __func__)(context);
}

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                      int comp_vector) {
    if (fails(__func__)) return nullptr;
    return real(ibv_create_cq, __func__)(context, cqe, cq_context, channel, comp_vector);
}

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* srq_init_attr) {
    return fails(__func__) ? nullptr : real(ibv_create_srq, __func__)(pd, srq_init_attr);
}

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
    Shim* shim = current;
    if (shim == nullptr) return real(ibv_create_qp, __func__)(pd, qp_init_attr);
    const bool too_much_inline = qp_init_attr->cap.max_inline_data > shim->max_inline;
    if (fails(__func__) || refuse_with(too_much_inline ? 1 : 0) != 0) return nullptr;
    ibv_qp* made = real(ibv_create_qp, __func__)(pd, qp_init_attr);
    const std::lock_guard lock(shim->mutex);
    if (made != nullptr) shim->queue_pairs.insert(made);
    return made;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
    if (attr->qp_state == IBV_QPS_RTR && wait_while_held(__func__, qp)) return ETIMEDOUT;
    return real(ibv_modify_qp, __func__)(qp, attr, attr_mask);
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask, ibv_qp_init_attr* init_attr) {
    const int error = real(ibv_query_qp, __func__)(qp, attr, attr_mask, init_attr);
    const Shim* shim = current;
    if (shim != nullptr && qp->state != IBV_QPS_RTS) attr->rq_psn += shim->overstated_packets;
    return error;
}

int ibv_destroy_qp(ibv_qp* qp) {
    Shim* shim = current;
    if (shim == nullptr) return real(ibv_destroy_qp, __func__)(qp);
    wait_while_held(__func__, qp);
    {
        const std::lock_guard lock(shim->mutex);
        shim->queue_pairs.erase(qp);
    }
    const int error = real(ibv_destroy_qp, __func__)(qp);
    ++shim->destroyed;
    return error;
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova, unsigned access) {
    if (Shim* shim = current) {
        if (const int error = refuse_with(shim->pin_error)) return errno = error, nullptr;
        shim->registered_bytes += length;
    }
    return real(ibv_reg_mr_iova2, __func__)(pd, addr, length, iova, access);
}

namespace ferry::test {

Shim::Shim() {
    current = this;
}

Shim::~Shim() {
    current = nullptr;
}

bool Shim::fail_a_queue_pair(std::size_t which) {
    const std::lock_guard lock(mutex);
    if (queue_pairs.empty()) return false;
    ibv_qp* chosen = *std::next(queue_pairs.begin(), long(which % queue_pairs.size()));
    ibv_qp_attr error{.qp_state = IBV_QPS_ERR};
    return chosen->state == IBV_QPS_RTS && ibv_modify_qp(chosen, &error, IBV_QP_STATE) == 0;
}

}  // namespace ferry::test
