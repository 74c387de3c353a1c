// MPI's sends, in every mode.
#include <ferry/component.hpp>

#include "request.hpp"

namespace ferry::openmpi::pml {
namespace {

TaggedMessage message_for(ompi_communicator_t* communicator, const Call& call,
                          std::uint64_t flags) noexcept {
    if (call.mode == MCA_PML_BASE_SEND_SYNCHRONOUS) flags |= FERRY_SYNCHRONOUS;
    TaggedMessage message = Communicator::of(communicator).message(call.tag, flags);
    message.buffer = call.buffer.first_byte();
    message.size = call.buffer.size();
    return message;
}

// Most sends are over at once, and need no request.
bool try_send(ompi_communicator_t* communicator, const Call& call, std::uint64_t flags) noexcept {
    if (call.mode == MCA_PML_BASE_SEND_SYNCHRONOUS || call.buffer.needs_convertor()) return false;
    const TaggedMessage message = message_for(communicator, call, flags);
    return ferry_tagged_send(state.matcher, Communicator::of(communicator).endpoint(call.peer),
                             &message, nullptr) == FERRY_DONE;
}

void complete_send(Request& request, Status status) noexcept {
    if (request.buffered != nullptr) mca_pml_base_bsend_request_free(request.buffered);
    request.finish(status < 0 ? state.fail(request.envelope.source, status) : MPI_SUCCESS);
}

void activate(Request& request, const Call& call) noexcept {
    request.activate(completion<complete_send>);
    request.req_cancel = nullptr;  // As in ob1, a send is never canceled.
    request.req_status = {request.req_mpi_object.comm->c_my_rank, call.tag, MPI_SUCCESS, 0,
                          call.buffer.size()};
    request.buffered = nullptr;
}

// Returns an error that it has met at once.
int post(Request& request, const Call& call, const TaggedMessage& message) noexcept {
    ferry_endpoint* peer = Communicator::of(request.req_mpi_object.comm).endpoint(call.peer);
    request.envelope.source = peer;
    const Status status = ferry_tagged_send(state.matcher, peer, &message, &request.operation);
    if (status != FERRY_POSTED) complete_send(request, status);
    return status < 0 ? MPI_ERR_INTERN : MPI_SUCCESS;
}

// The copy goes under a request of its own, which nobody waits for.
int send_buffered(ompi_communicator_t* communicator, const Call& call) noexcept {
    if (try_send(communicator, call, FERRY_UNBATCHED)) return MPI_SUCCESS;
    Request* request = Request::make(communicator);
    if (request == nullptr) return OMPI_ERR_OUT_OF_RESOURCE;
    const ScopeExit at_return([request] { request->let_go(); });
    TaggedMessage message = message_for(communicator, call, FERRY_UNBATCHED);
    void* copy = nullptr;
    if (message.size > 0) {
        message.buffer = copy = mca_pml_base_bsend_request_alloc_buf(message.size);
        if (copy == nullptr) return OMPI_ERR_BUFFER;
        request->start_converting(call.buffer, true);
        Request::pack(request, copy, message.size);
    }
    activate(*request, call);
    request->buffered = copy;
    return post(*request, call, message);
}

int start_with(Request& request, const Call& call, std::uint64_t flags) noexcept {
    activate(request, call);
    if (call.mode == MCA_PML_BASE_SEND_BUFFERED) [[unlikely]] {
        const int error = send_buffered(request.req_mpi_object.comm, call);
        request.finish(error);
        return error;
    }
    TaggedMessage message = message_for(request.req_mpi_object.comm, call, flags);
    if (call.buffer.needs_convertor()) {
        request.start_converting(call.buffer, true);
        message.buffer = &request;
        message.pack = Request::pack;
    }
    return post(request, call, message);
}

int start_send(Request& request, const Call& call) noexcept {
    return start_with(request, call, 0);
}

[[gnu::noinline]] int send_and_wait(const void* address, std::size_t count,
                                    ompi_datatype_t* datatype, int peer, int tag,
                                    mca_pml_base_send_mode_t mode,
                                    ompi_communicator_t* communicator) noexcept {
    const Call call{{const_cast<void*>(address), count, datatype}, peer, tag, mode};
    Request* request = Request::make(communicator);
    if (request == nullptr) return OMPI_ERR_OUT_OF_RESOURCE;
    start_with(*request, call, FERRY_UNBATCHED);
    return request->wait_and_free(MPI_STATUS_IGNORE);
}

[[gnu::flatten]] int send(const void* address, std::size_t count, ompi_datatype_t* datatype,
                          int peer, int tag, mca_pml_base_send_mode_t mode,
                          ompi_communicator_t* communicator) noexcept {
    const Call call{{const_cast<void*>(address), count, datatype}, peer, tag, mode};
    return try_send(communicator, call, FERRY_UNBATCHED)
               ? MPI_SUCCESS
               : send_and_wait(address, count, datatype, peer, tag, mode, communicator);
}

[[gnu::noinline]] int send_with_request(ompi_communicator_t* communicator, const Call& call,
                                        ompi_request_t** made) noexcept {
    Request* request = Request::make(communicator);
    if (request == nullptr) return OMPI_ERR_OUT_OF_RESOURCE;
    const int error = start_send(*request, call);
    error == MPI_SUCCESS ? void(*made = request) : request->let_go();
    return error;
}

[[gnu::flatten]] int isend(const void* address, std::size_t count, ompi_datatype_t* datatype,
                           int peer, int tag, mca_pml_base_send_mode_t mode,
                           ompi_communicator_t* communicator, ompi_request_t** made) noexcept {
    const Call call{{const_cast<void*>(address), count, datatype}, peer, tag, mode};
    if (!try_send(communicator, call, 0)) return send_with_request(communicator, call, made);
    *made = &ompi_request_empty;
    return MPI_SUCCESS;
}

int isend_init(const void* address, std::size_t count, ompi_datatype_t* datatype, int peer, int tag,
               mca_pml_base_send_mode_t mode, ompi_communicator_t* communicator,
               ompi_request_t** made) noexcept {
    const Call call{{const_cast<void*>(address), count, datatype}, peer, tag, mode};
    return Request::make_persistent(communicator, call, start_send, made);
}

}  // namespace

void offer_sends(mca_pml_base_module_t& module) noexcept {
    module.pml_send = send;
    module.pml_isend = isend;
    module.pml_isend_init = isend_init;
}

}  // namespace ferry::openmpi::pml
