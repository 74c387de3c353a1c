// MPI's sends, in every mode.
#include <ferry/component.hpp>

#include "request.hpp"

namespace ferry::openmpi::pml {
namespace {

TaggedMessage message_for(ompi_communicator_t* communicator, const Arguments& arguments,
                          std::uint64_t flags) noexcept {
    if (arguments.mode == MCA_PML_BASE_SEND_SYNCHRONOUS) flags |= FERRY_SYNCHRONOUS;
    TaggedMessage message = Communicator::of(communicator).message(arguments.tag, flags);
    message.buffer = arguments.buffer.first_byte();
    message.size = arguments.buffer.size();
    return message;
}

// Most sends are over at once, and need no request.
bool try_send(ompi_communicator_t* communicator, const Arguments& arguments,
              std::uint64_t flags) noexcept {
    if (arguments.mode == MCA_PML_BASE_SEND_SYNCHRONOUS || arguments.buffer.needs_convertor())
        return false;
    const TaggedMessage message =
        message_for(communicator, arguments, flags | FERRY_MAY_COMPLETE_RECEIVE);
    return ferry_tagged_send(state.matcher, Communicator::of(communicator).endpoint(arguments.peer),
                             &message, nullptr) == FERRY_DONE;
}

void complete_send(Request& request, Status status) noexcept {
    if (request.buffered != nullptr) mca_pml_base_bsend_request_free(request.buffered);
    request.finish(status < 0 ? state.report_failure(request.envelope.source, status)
                              : MPI_SUCCESS);
}

void activate(Request& request, const Arguments& arguments) noexcept {
    request.activate(completion<complete_send>);
    request.req_cancel = nullptr;  // As in ob1, a send is never canceled.
    request.req_status = {request.req_mpi_object.comm->c_my_rank, arguments.tag, MPI_SUCCESS, 0,
                          arguments.buffer.size()};
    request.buffered = nullptr;
}

// Returns an error that it has met at once.
int post(Request& request, const Arguments& arguments, const TaggedMessage& message) noexcept {
    ferry_endpoint* peer = Communicator::of(request.req_mpi_object.comm).endpoint(arguments.peer);
    request.envelope.source = peer;
    const Status status = ferry_tagged_send(state.matcher, peer, &message, &request.operation);
    if (status != FERRY_POSTED) complete_send(request, status);
    return status < 0 ? MPI_ERR_INTERN : MPI_SUCCESS;
}

// The copy goes under a request of its own, which nobody waits for.
int send_buffered(ompi_communicator_t* communicator, const Arguments& arguments) noexcept {
    if (try_send(communicator, arguments, FERRY_UNBATCHED)) return MPI_SUCCESS;
    Request* request = Request::make(communicator);
    if (request == nullptr) return OMPI_ERR_OUT_OF_RESOURCE;
    const ScopeExit at_return([request] { request->release_handle(); });
    TaggedMessage message = message_for(communicator, arguments, FERRY_UNBATCHED);
    void* copy = nullptr;
    if (message.size > 0) {
        message.buffer = copy = mca_pml_base_bsend_request_alloc_buf(message.size);
        if (copy == nullptr) return OMPI_ERR_BUFFER;
        request->start_converting(arguments.buffer, true);
        Request::pack(request, copy, message.size);
    }
    activate(*request, arguments);
    request->buffered = copy;
    return post(*request, arguments, message);
}

int start_with(Request& request, const Arguments& arguments, std::uint64_t flags) noexcept {
    activate(request, arguments);
    if (arguments.mode == MCA_PML_BASE_SEND_BUFFERED) [[unlikely]] {
        const int error = send_buffered(request.req_mpi_object.comm, arguments);
        request.finish(error);
        return error;
    }
    TaggedMessage message = message_for(request.req_mpi_object.comm, arguments, flags);
    if (arguments.buffer.needs_convertor()) {
        request.start_converting(arguments.buffer, true);
        message.buffer = &request;
        message.pack = Request::pack;
    }
    return post(request, arguments, message);
}

int start_send(Request& request, const Arguments& arguments) noexcept {
    return start_with(request, arguments, 0);
}

[[gnu::noinline]] int send_and_wait(const void* address, std::size_t count,
                                    ompi_datatype_t* datatype, int peer, int tag,
                                    mca_pml_base_send_mode_t mode,
                                    ompi_communicator_t* communicator) noexcept {
    const Arguments arguments{{const_cast<void*>(address), count, datatype}, peer, tag, mode};
    Request* request = Request::make(communicator);
    if (request == nullptr) return OMPI_ERR_OUT_OF_RESOURCE;
    start_with(*request, arguments, FERRY_UNBATCHED);
    return request->wait_and_free(MPI_STATUS_IGNORE);
}

[[gnu::flatten]] int send(const void* address, std::size_t count, ompi_datatype_t* datatype,
                          int peer, int tag, mca_pml_base_send_mode_t mode,
                          ompi_communicator_t* communicator) noexcept {
    const Arguments arguments{{const_cast<void*>(address), count, datatype}, peer, tag, mode};
    return try_send(communicator, arguments, FERRY_UNBATCHED)
               ? MPI_SUCCESS
               : send_and_wait(address, count, datatype, peer, tag, mode, communicator);
}

[[gnu::noinline]] int send_with_request(ompi_communicator_t* communicator,
                                        const Arguments& arguments,
                                        ompi_request_t** made) noexcept {
    Request* request = Request::make(communicator);
    if (request == nullptr) return OMPI_ERR_OUT_OF_RESOURCE;
    const int error = start_send(*request, arguments);
    error == MPI_SUCCESS ? void(*made = request) : request->release_handle();
    return error;
}

[[gnu::flatten]] int isend(const void* address, std::size_t count, ompi_datatype_t* datatype,
                           int peer, int tag, mca_pml_base_send_mode_t mode,
                           ompi_communicator_t* communicator, ompi_request_t** made) noexcept {
    const Arguments arguments{{const_cast<void*>(address), count, datatype}, peer, tag, mode};
    if (!try_send(communicator, arguments, 0))
        return send_with_request(communicator, arguments, made);
    *made = &state.completed_send;
    return MPI_SUCCESS;
}

int isend_init(const void* address, std::size_t count, ompi_datatype_t* datatype, int peer, int tag,
               mca_pml_base_send_mode_t mode, ompi_communicator_t* communicator,
               ompi_request_t** made) noexcept {
    const Arguments arguments{{const_cast<void*>(address), count, datatype}, peer, tag, mode};
    return Request::make_persistent(communicator, arguments, start_send, made);
}

}  // namespace

void set_send_functions(mca_pml_base_module_t& module) noexcept {
    module.pml_send = send;
    module.pml_isend = isend;
    module.pml_isend_init = isend_init;
}

}  // namespace ferry::openmpi::pml
