// The verbs for queues, memory and work requests, as the shim counts, checks and fails them.
#include <algorithm>
#include <thread>

#include "tests/rdma/interposing.hpp"

using ferry::test::current_shim;
using ferry::test::fails;
using ferry::test::real;
using ferry::test::refuse_with;
using ferry::test::Shim;

namespace {

std::atomic<decltype(ibv_context_ops::post_send)> providers_post_send = nullptr;
std::atomic<decltype(ibv_context_ops::post_srq_recv)> providers_post_receive = nullptr;

// True if the call has had to wait.
bool wait_while_held(std::string_view verb, const ibv_qp* queue_pair) {
    Shim* shim = current_shim;
    const std::string_view device = queue_pair->context->device->name;
    const auto is_held = [&] { return verb == shim->held_verb.load(); };
    if (shim == nullptr || !is_held() || device != shim->held_device.load()) return false;
    ++shim->held;
    while (is_held()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return true;
}

void record(Shim& shim, const ibv_qp* queue_pair, const ibv_send_wr& request) {
    const std::lock_guard lock(shim.mutex);
    const ibv_sge& local = *request.sg_list;
    if ((request.send_flags & IBV_SEND_INLINE) == 0 &&
        local.length <= shim.profile.dereferences_up_to &&
        shim.lkeys_at_other_addresses.contains({queue_pair->pd, local.lkey}))
        ++shim.bad_local_addresses;
    if (request.opcode == IBV_WR_SEND) return void(++shim.sends);
    ++shim.rdma_posts;
    shim.rdma_bytes[queue_pair->context->device->name] += local.length;
    shim.is_write_last = request.opcode == IBV_WR_RDMA_WRITE;
    shim.reads += request.opcode == IBV_WR_RDMA_READ ? 1 : 0;
}

int post_send(ibv_qp* queue_pair, ibv_send_wr* request, ibv_send_wr** refused) {
    if (Shim* shim = current_shim) {
        for (const ibv_send_wr* each = request; each != nullptr; each = each->next)
            record(*shim, queue_pair, *each);
        *refused = request;
        if (const int error = refuse_with(shim->send_error)) return error;
        if (const int error =
                refuse_with(request->opcode != IBV_WR_SEND ? shim->rdma_error.load() : 0))
            return error;
    }
    return providers_post_send.load()(queue_pair, request, refused);
}

int post_receive(ibv_srq* queue, ibv_recv_wr* request, ibv_recv_wr** refused) {
    if (Shim* shim = current_shim) {
        const std::lock_guard lock(shim->mutex);
        for (const ibv_recv_wr* each = request; each != nullptr; each = each->next)
            shim->receive_buffers[queue].insert(each->sg_list->addr);
    }
    return providers_post_receive.load()(queue, request, refused);
}

// Records what was asked for, and turns it into what soft-RoCE takes.
ibv_qp_attr translate(Shim& shim, ibv_qp* queue_pair, ibv_qp_attr wanted) {
    const std::lock_guard lock(shim.mutex);
    if (wanted.qp_state == IBV_QPS_RTS) shim.paths.push_back(wanted);
    if (wanted.qp_state == IBV_QPS_ERR && shim.profile.reports_last_wqe)
        shim.owed_last_wqe[queue_pair] = std::this_thread::get_id();
    if (wanted.qp_state == IBV_QPS_RESET && shim.owed_last_wqe.contains(queue_pair))
        ++shim.early_resets;
    wanted.pkey_index = 0;
    wanted.retry_cnt = std::min<std::uint8_t>(wanted.retry_cnt, 6);
    if (wanted.qp_state == IBV_QPS_RTR && shim.profile.is_infiniband) {
        const auto own_lid = std::uint16_t(queue_pair->context->device->name[3] - '0');
        wanted.ah_attr.is_global = 1;
        wanted.ah_attr.grh.dgid = shim.gid_of_lid.at(wanted.ah_attr.dlid).gid;
        wanted.ah_attr.grh.sgid_index = std::uint8_t(shim.gid_of_lid.at(own_lid).gid_index);
    }
    return wanted;
}

// Soft-RoCE's own reports of the last WQE are dropped, so that the profile alone decides.
int next_event(Shim& shim, ibv_context* context, ibv_async_event* event) {
    while (real(ibv_get_async_event, "ibv_get_async_event")(context, event) == 0) {
        if (event->event_type != IBV_EVENT_QP_LAST_WQE_REACHED) return 0;
        real(ibv_ack_async_event, "ibv_ack_async_event")(event);
    }
    const std::lock_guard lock(shim.mutex);
    for (const auto& [each, destroyer] : shim.owed_last_wqe) {
        // Only the thread that is about to destroy the queue pair may see it, as no ack will wait.
        if (each->context != context || destroyer != std::this_thread::get_id()) continue;
        *event = {{.qp = each}, IBV_EVENT_QP_LAST_WQE_REACHED};
        shim.owed_last_wqe.erase(each);
        return 0;
    }
    return -1;
}

}  // namespace

ibv_context* ibv_open_device(ibv_device* device) {
    ibv_context* context = fails(__func__) ? nullptr : real(ibv_open_device, __func__)(device);
    if (context == nullptr) return nullptr;
    providers_post_send = std::exchange(context->ops.post_send, post_send);
    providers_post_receive = std::exchange(context->ops.post_srq_recv, post_receive);
    ferry::test::interpose_on_ports(context);
    return context;
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
    Shim* shim = current_shim;
    if (shim == nullptr) return real(ibv_get_async_event, __func__)(context, event);
    const int error = shim->profile.vendor == 0
                          ? real(ibv_get_async_event, __func__)(context, event)
                          : next_event(*shim, context, event);
    if (error == 0 && shim->fatal_events && event->event_type == IBV_EVENT_GID_CHANGE)
        event->event_type = IBV_EVENT_DEVICE_FATAL;
    return error;
}

void ibv_ack_async_event(ibv_async_event* event) {
    const Shim* shim = current_shim;
    if (shim == nullptr || shim->profile.vendor == 0 ||
        event->event_type != IBV_EVENT_QP_LAST_WQE_REACHED)
        real(ibv_ack_async_event, __func__)(event);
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
    Shim* shim = current_shim;
    if (shim == nullptr) return real(ibv_create_qp, __func__)(pd, qp_init_attr);
    const bool too_much_inline = qp_init_attr->cap.max_inline_data > shim->profile.max_inline;
    if (fails(__func__) || refuse_with(too_much_inline ? 1 : 0) != 0) return nullptr;
    const std::lock_guard lock(shim->mutex);
    const auto count = std::size_t(std::ranges::count(shim->queue_pairs, pd, &ibv_qp::pd));
    if (refuse_with(count >= shim->queue_pairs_granted ? 1 : 0) != 0)
        return errno = ENOMEM, nullptr;
    ibv_qp* made = real(ibv_create_qp, __func__)(pd, qp_init_attr);
    if (made == nullptr) return nullptr;
    shim->queue_pairs.insert(made);
    shim->most_queue_pairs = std::max(shim->most_queue_pairs, count + 1);
    return made;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
    Shim* shim = current_shim;
    if (shim == nullptr) return real(ibv_modify_qp, __func__)(qp, attr, attr_mask);
    if (attr->qp_state == IBV_QPS_RTR && (wait_while_held(__func__, qp) || fails(__func__)))
        return ETIMEDOUT;
    ibv_qp_attr translated = translate(*shim, qp, *attr);
    return real(ibv_modify_qp, __func__)(qp, &translated, attr_mask);
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask, ibv_qp_init_attr* init_attr) {
    const int error = real(ibv_query_qp, __func__)(qp, attr, attr_mask, init_attr);
    const Shim* shim = current_shim;
    if (shim != nullptr && qp->state != IBV_QPS_RTS) attr->rq_psn += shim->overstated_packets;
    return error;
}

int ibv_destroy_qp(ibv_qp* qp) {
    Shim* shim = current_shim;
    if (shim == nullptr) return real(ibv_destroy_qp, __func__)(qp);
    wait_while_held(__func__, qp);
    {
        const std::lock_guard lock(shim->mutex);
        shim->queue_pairs.erase(qp);
        shim->owed_last_wqe.erase(qp);
    }
    const int error = real(ibv_destroy_qp, __func__)(qp);
    ++shim->destroyed;
    return error;
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova, unsigned access) {
    Shim* shim = current_shim;
    if (shim == nullptr) return real(ibv_reg_mr_iova2, __func__)(pd, addr, length, iova, access);
    if (const int error = refuse_with(shim->pin_error)) return errno = error, nullptr;
    ibv_mr* made = real(ibv_reg_mr_iova2, __func__)(pd, addr, length, iova, access);
    if (made == nullptr) return nullptr;
    const std::lock_guard lock(shim->mutex);
    shim->registered_bytes += length;
    shim->accesses.push_back(access);
    if (iova == reinterpret_cast<std::uintptr_t>(addr)) {
        shim->lkeys_at_other_addresses.erase({pd, made->lkey});
    } else {
        shim->lkeys_at_other_addresses.insert({pd, made->lkey});
    }
    return made;
}

namespace ferry::test {

Shim::Shim(Profile answers) : profile(std::move(answers)) {
    current_shim = this;
}

Shim::~Shim() {
    current_shim = nullptr;
}

bool Shim::fail_a_queue_pair(std::size_t which) {
    const std::lock_guard lock(mutex);
    if (queue_pairs.empty()) return false;
    ibv_qp* chosen = *std::next(queue_pairs.begin(), long(which % queue_pairs.size()));
    ibv_qp_attr error{.qp_state = IBV_QPS_ERR};
    return chosen->state == IBV_QPS_RTS &&
           real(ibv_modify_qp, "ibv_modify_qp")(chosen, &error, IBV_QP_STATE) == 0;
}

}  // namespace ferry::test
