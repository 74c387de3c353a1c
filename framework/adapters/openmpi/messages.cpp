// Sends and receives for pml/ob1.
#include <cstring>

#include "device.hpp"
#include "module.hpp"
#include "ob1.hpp"

namespace ferry::openmpi {
namespace {

// ob1 takes the size of its largest header off the eager limit.
constexpr std::size_t header_room = 128;

template <typename Sized>
Fragment* take(adapters::Pool<Sized>& pool) noexcept {
    Sized* fragment = pool.take();
    if (fragment == nullptr) return nullptr;
    fragment->is_large = std::is_same_v<Sized, LargeFragment>;
    fragment->segments[0].seg_addr.pval = fragment->bytes.data();
    return fragment;
}

mca_btl_base_descriptor_t* allocate(mca_btl_base_module_t* base,
                                    mca_btl_base_endpoint_t* /*endpoint*/, std::uint8_t /*order*/,
                                    std::size_t size, std::uint32_t flags) noexcept {
    Module& module = Module::of(base);
    if (size > LargeFragment::capacity) return nullptr;
    Fragment* fragment = size <= SmallFragment::capacity ? take(module.small_fragments)
                                                         : take(module.large_fragments);
    if (fragment == nullptr) return nullptr;
    fragment->module = &module;
    fragment->segments[0].seg_len = size;
    fragment->segments[1] = {};
    fragment->des_segments = fragment->segments.data();
    fragment->des_segment_count = 1;
    fragment->des_cbfunc = nullptr;
    fragment->des_flags = flags;
    fragment->order = MCA_BTL_NO_ORDER;
    return fragment;
}

int release(mca_btl_base_module_t* base, mca_btl_base_descriptor_t* descriptor) noexcept {
    auto* fragment = static_cast<Fragment*>(descriptor);
    if (fragment->is_large) {
        Module::of(base).large_fragments.give_back(static_cast<LargeFragment*>(fragment));
    } else {
        Module::of(base).small_fragments.give_back(static_cast<SmallFragment*>(fragment));
    }
    return OPAL_SUCCESS;
}

// Advances the convertor by up to `size` bytes. With no buffer to pack into, it gives their
// address.
iovec pack(opal_convertor_t* convertor, void* into, std::size_t size) noexcept {
    iovec piece{into, size};
    std::uint32_t pieces = 1;
    if (size > 0) opal_convertor_pack(convertor, &piece, &pieces, &size);
    return {piece.iov_base, size};
}

mca_btl_base_descriptor_t* prepare(mca_btl_base_module_t* base, mca_btl_base_endpoint_t* endpoint,
                                   opal_convertor_t* convertor, std::uint8_t order,
                                   std::size_t reserve, std::size_t* size,
                                   std::uint32_t flags) noexcept {
    *size = std::min(*size, max_message - reserve);
    // ULFM hands the buffer of a send to a failed peer back to the program, and tells no BTL.
    const bool packs = needs_packing(convertor) || Module::of(base).recovery == Recovery::ulfm;
    mca_btl_base_descriptor_t* descriptor =
        allocate(base, endpoint, order, reserve + (packs ? *size : 0), flags);
    if (descriptor == nullptr) return nullptr;
    mca_btl_base_segment_t* segments = descriptor->des_segments;
    const iovec payload =
        pack(convertor,
             packs ? static_cast<std::byte*>(segments[0].seg_addr.pval) + reserve : nullptr, *size);
    *size = payload.iov_len;
    if (packs) {
        segments[0].seg_len = reserve + *size;
    } else {
        segments[1].seg_addr.pval = payload.iov_base;
        segments[1].seg_len = *size;
        descriptor->des_segment_count = 2;
    }
    return descriptor;
}

void finish(Fragment& fragment, bool calls_back, int result = OPAL_SUCCESS) noexcept {
    Module& module = *fragment.module;
    const bool ours = (fragment.des_flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP) != 0;
    if (calls_back && fragment.des_cbfunc != nullptr && !module.is_finalizing)
        fragment.des_cbfunc(&module, fragment.endpoint, &fragment, result);
    if (ours) release(&module, &fragment);
}

// A peer may end its last session, or fail, before a reply reaches it, and has no use for one then.
// ob1 would retry that for ever, so it counts as sent.
bool is_moot(const Fragment& fragment, Status status) noexcept {
    return (status == FERRY_CLOSED || fragment.module->recovers_from(status)) &&
           !ob1::carries_a_send(fragment.tag,
                                fragment.segments[0].seg_len + fragment.segments[1].seg_len);
}

void complete_send(ferry_request* request, Status status) noexcept {
    Fragment& fragment = *static_cast<Fragment*>(request->user);
    if (status >= 0 || is_moot(fragment, status)) return finish(fragment, true);
    fragment.module->report_failure(Module::peer(fragment.endpoint), status);
    finish(fragment, fragment.module->recovers_from(status), OPAL_ERR_UNREACH);
}

// Returns 1 if the send has finished, and 0 if its callback will come.
int send(mca_btl_base_module_t* base, mca_btl_base_endpoint_t* endpoint,
         mca_btl_base_descriptor_t* descriptor, mca_btl_base_tag_t tag) noexcept {
    Fragment& fragment = *static_cast<Fragment*>(descriptor);
    fragment.endpoint = endpoint;
    fragment.tag = tag;
    if (endpoint == Module::of(base).own_endpoint) {
        hand_over(base, endpoint, tag, {fragment.des_segments, fragment.des_segment_count});
        finish(fragment, (fragment.des_flags & MCA_BTL_DES_SEND_ALWAYS_CALLBACK) != 0);
        return 1;
    }
    fragment.request.user = &fragment;
    fragment.request.completion = complete_send;
    const auto& [header, payload] = fragment.segments;
    const Status status =
        ferry_send(Module::peer(endpoint), tag, header.seg_addr.pval, header.seg_len,
                   payload.seg_addr.pval, payload.seg_len, &fragment.request);
    if (status == FERRY_POSTED) return 0;
    if (status < 0 && !is_moot(fragment, status)) {
        if (Module& module = Module::of(base); !module.ignores(status))
            module.report_failure(Module::peer(endpoint), status);
        return OPAL_ERR_UNREACH;
    }
    finish(fragment, (fragment.des_flags & MCA_BTL_DES_SEND_ALWAYS_CALLBACK) != 0);
    return 1;
}

Status send_contiguous(Module& module, mca_btl_base_endpoint_t* endpoint, mca_btl_base_tag_t tag,
                       iovec header, iovec payload) noexcept {
    if (endpoint != module.own_endpoint) {
        return ferry_send(Module::peer(endpoint), tag, header.iov_base, header.iov_len,
                          payload.iov_base, payload.iov_len, nullptr);
    }
    std::array<mca_btl_base_segment_t, 2> segments{};
    segments[0].seg_addr.pval = header.iov_base;
    segments[0].seg_len = header.iov_len;
    segments[1].seg_addr.pval = payload.iov_base;
    segments[1].seg_len = payload.iov_len;
    hand_over(&module, endpoint, tag, {segments.data(), payload.iov_len > 0 ? 2U : 1U});
    return FERRY_DONE;
}

// If this fails, for whatever reason, ob1 goes on to send().
int send_inline(mca_btl_base_module_t* base, mca_btl_base_endpoint_t* endpoint,
                opal_convertor_t* convertor, void* header, std::size_t header_size,
                std::size_t payload_size, std::uint8_t order, std::uint32_t flags,
                mca_btl_base_tag_t tag, mca_btl_base_descriptor_t** descriptor) noexcept {
    Module& module = Module::of(base);
    Status status = FERRY_AGAIN;
    if (payload_size == 0 || !needs_packing(convertor)) {
        iovec payload{nullptr, payload_size};  // With none, the convertor is not even initialised.
        if (payload_size > 0) opal_convertor_get_current_pointer(convertor, &payload.iov_base);
        status = send_contiguous(module, endpoint, tag, {header, header_size}, payload);
    } else if (endpoint != module.own_endpoint) {
        status =
            Endpoint(Module::peer(endpoint))
                .send_packed(tag, header_size + payload_size, [&](std::span<std::byte> room) {
                    std::memcpy(room.data(), header, header_size);
                    return header_size + pack(convertor, &room[header_size], payload_size).iov_len;
                });
    }
    if (status == FERRY_DONE) return OPAL_SUCCESS;
    if (descriptor != nullptr)
        *descriptor = allocate(base, endpoint, order, header_size + payload_size, flags);
    return OPAL_ERR_OUT_OF_RESOURCE;
}

void receive(void* module, const ferry_message* message) noexcept {
    mca_btl_base_segment_t segment{};
    segment.seg_addr.pval = const_cast<void*>(message->data);
    segment.seg_len = message->size;
    hand_over(static_cast<Module*>(module),
              reinterpret_cast<mca_btl_base_endpoint_t*>(message->source), message->tag,
              {&segment, 1});
}

// ob1 writes to the header that follows the communicator's index, even if there is none. In place,
// that would be the start of the next message.
void receive_cid(void* module, const ferry_message* message) noexcept {
    alignas(8) std::array<std::byte, ob1::cid_header + header_room> copy{};
    ferry_message roomy = *message;
    if (message->size <= ob1::cid_header)
        roomy.data = std::memcpy(copy.data(), message->data, message->size);
    receive(module, &roomy);
}

}  // namespace

void set_message_functions(Module& module) {
    // In place, so that a send that has to queue is not copied twice.
    module.btl_flags |= MCA_BTL_FLAGS_SEND | MCA_BTL_FLAGS_SEND_INPLACE;
    module.btl_eager_limit = module.btl_rndv_eager_limit =
        module.context.eager_limit() + header_room;
    // A low eager limit must not shorten the fragments of a long message.
    module.btl_max_send_size = std::max(module.btl_eager_limit, std::size_t{32} * 1024);
    Endpoint self = module.context.endpoint(module.context.rank());
    if (self.counters().component == std::string_view("self"))
        module.own_endpoint = reinterpret_cast<mca_btl_base_endpoint_t*>(self.handle());
    module.btl_alloc = allocate;
    module.btl_free = release;
    module.btl_prepare_src = prepare;
    module.btl_send = send;
    module.btl_sendi = send_inline;
    for (unsigned tag = 0; tag < MCA_BTL_TAG_MAX; ++tag)
        ferry_set_handler(module.context.handle(), Tag(tag), receive, &module);
    ferry_set_handler(module.context.handle(), ob1::cid_tag, receive_cid, &module);
}

}  // namespace ferry::openmpi
