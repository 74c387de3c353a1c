// MPI's receives and probes.
#include "request.hpp"

namespace ferry::openmpi::pml {
namespace {

void finish_canceled(Request& request) noexcept {
    request.req_status = ompi_status_empty;
    request.req_status._cancelled = 1;
    request.finish(MPI_SUCCESS);
}

// Returns those that it had before.
std::int32_t add_reason(Request& request, Request::Unmatched reason) noexcept {
    return OPAL_THREAD_FETCH_OR32(&request.unmatched, reason);
}

// A receive whose source has ended stays pending, since the program may still cancel it.
[[gnu::noinline]] void complete_unmatched(Request& request, Status status) noexcept {
    if (status == FERRY_CANCELED) return finish_canceled(request);
    if (status == FERRY_NO_RESOURCES) return request.finish(MPI_ERR_NO_MEM);
    if (add_reason(request, Request::source_ended) == Request::cancel_wanted)
        finish_canceled(request);
}

void complete_receive(Request& request, Status status) noexcept {
    if (request.envelope.source == nullptr) [[unlikely]]
        return complete_unmatched(request, status);
    Communicator::describe(request.envelope, request.req_status);
    int error = MPI_SUCCESS;
    if (status < 0) [[unlikely]]
        error = status == FERRY_TRUNCATED ? MPI_ERR_TRUNCATE
                                          : state.report_failure(request.envelope.source, status);
    request.finish(error);
}

int cancel(ompi_request_t* handle, int /*flag*/) noexcept {
    auto& request = static_cast<Request&>(*handle);
    if (REQUEST_COMPLETE(handle)) return OMPI_SUCCESS;
    // Once it is canceled, another thread may reuse the request at once.
    const std::int32_t before = add_reason(request, Request::cancel_wanted);
    if (before == Request::source_ended) finish_canceled(request);
    if (before == 0) ferry_tagged_cancel(state.matcher, &request.operation);
    return OMPI_SUCCESS;
}

// `post(into)` calls ferry.
template <typename Post>
void start_by(Request& request, const TypedBuffer& buffer, Post post) noexcept {
    request.activate(completion<complete_receive>);
    request.req_cancel = cancel;
    request.unmatched = 0;
    ReceiveBuffer into{buffer.first_byte(), buffer.size(), nullptr};
    if (buffer.needs_convertor()) [[unlikely]] {
        request.start_converting(buffer, false);
        into = {&request, into.size, Request::unpack};
    }
    if (const Status status = post(into); status != FERRY_POSTED) complete_receive(request, status);
}

int start_receive(Request& request, const Arguments& arguments) noexcept {
    const Selector selector =
        Communicator::of(request.req_mpi_object.comm).selector(arguments.peer, arguments.tag);
    start_by(request, arguments.buffer, [&](const ReceiveBuffer& into) {
        return ferry_tagged_receive(state.matcher, &selector, &into, &request.envelope,
                                    &request.operation);
    });
    return OMPI_SUCCESS;
}

[[gnu::flatten]] int irecv(void* address, std::size_t count, ompi_datatype_t* datatype, int peer,
                           int tag, ompi_communicator_t* communicator,
                           ompi_request_t** made) noexcept {
    Request* request = Request::make(communicator);
    if (request == nullptr) return OMPI_ERR_OUT_OF_RESOURCE;
    *made = request;
    return start_receive(*request, {{address, count, datatype}, peer, tag});
}

[[gnu::flatten]] int recv(void* address, std::size_t count, ompi_datatype_t* datatype, int peer,
                          int tag, ompi_communicator_t* communicator,
                          ompi_status_public_t* status) noexcept {
    ompi_request_t* request = nullptr;
    const int error = irecv(address, count, datatype, peer, tag, communicator, &request);
    return error != OMPI_SUCCESS ? error : static_cast<Request*>(request)->wait_and_free(status);
}

int irecv_init(void* address, std::size_t count, ompi_datatype_t* datatype, int peer, int tag,
               ompi_communicator_t* communicator, ompi_request_t** made) noexcept {
    return Request::make_persistent(communicator, {{address, count, datatype}, peer, tag},
                                    start_receive, made);
}

int imrecv(void* address, std::size_t count, ompi_datatype_t* datatype, ompi_message_t** message,
           ompi_request_t** made) noexcept {
    Request* request = Request::make((*message)->comm);
    if (request == nullptr) return OMPI_ERR_OUT_OF_RESOURCE;
    *made = request;
    auto* matched = static_cast<ferry_matched*>((*message)->req_ptr);
    OBJ_RELEASE((*message)->comm);
    ompi_message_return(std::exchange(*message, MPI_MESSAGE_NULL));
    start_by(*request, {address, count, datatype}, [&](const ReceiveBuffer& into) {
        return ferry_tagged_receive_matched(state.matcher, matched, &into, &request->envelope,
                                            &request->operation);
    });
    return OMPI_SUCCESS;
}

int mrecv(void* address, std::size_t count, ompi_datatype_t* datatype, ompi_message_t** message,
          ompi_status_public_t* status) noexcept {
    ompi_request_t* request = nullptr;
    const int error = imrecv(address, count, datatype, message, &request);
    return error != OMPI_SUCCESS ? error : static_cast<Request*>(request)->wait_and_free(status);
}

// Makes progress if there is no such message.
bool probe_once(int peer, int tag, ompi_communicator_t* communicator, ompi_status_public_t* status,
                ferry_matched** matched) noexcept {
    const Selector selector = Communicator::of(communicator).selector(peer, tag);
    Envelope envelope;
    if (ferry_tagged_probe(state.matcher, &selector, &envelope, matched) != FERRY_DONE) {
        state.progress([] { return false; });
        return false;
    }
    if (status != MPI_STATUS_IGNORE) Communicator::describe(envelope, *status);
    return true;
}

[[gnu::flatten]] int iprobe(int peer, int tag, ompi_communicator_t* communicator, int* found,
                            ompi_status_public_t* status) noexcept {
    *found = probe_once(peer, tag, communicator, status, nullptr) ? 1 : 0;
    return OMPI_SUCCESS;
}

int probe(int peer, int tag, ompi_communicator_t* communicator,
          ompi_status_public_t* status) noexcept {
    while (!probe_once(peer, tag, communicator, status, nullptr)) {
    }
    return OMPI_SUCCESS;
}

// The handle is made first, since a message that has been matched cannot be put back.
int improbe(int peer, int tag, ompi_communicator_t* communicator, int* found,
            ompi_message_t** message, ompi_status_public_t* status) noexcept {
    ompi_message_t* made = ompi_message_alloc();
    if (made == nullptr) return OMPI_ERR_OUT_OF_RESOURCE;
    ompi_status_public_t seen;
    ferry_matched* matched = nullptr;
    *found = probe_once(peer, tag, communicator, &seen, &matched) ? 1 : 0;
    *message = *found != 0 ? made : MPI_MESSAGE_NULL;
    if (*found == 0) {
        ompi_message_return(made);
        return OMPI_SUCCESS;
    }
    OBJ_RETAIN(communicator);
    made->comm = communicator;
    made->req_ptr = matched;
    made->peer = seen.MPI_SOURCE;
    made->count = seen._ucount;
    if (status != MPI_STATUS_IGNORE) OMPI_COPY_STATUS(status, seen, false);
    return OMPI_SUCCESS;
}

int mprobe(int peer, int tag, ompi_communicator_t* communicator, ompi_message_t** message,
           ompi_status_public_t* status) noexcept {
    int error = OMPI_SUCCESS;
    for (int found = 0; found == 0 && error == OMPI_SUCCESS;)
        error = improbe(peer, tag, communicator, &found, message, status);
    return error;
}

}  // namespace

void set_receive_functions(mca_pml_base_module_t& module) noexcept {
    module.pml_recv = recv;
    module.pml_irecv = irecv;
    module.pml_irecv_init = irecv_init;
    module.pml_mrecv = mrecv;
    module.pml_imrecv = imrecv;
    module.pml_probe = probe;
    module.pml_iprobe = iprobe;
    module.pml_mprobe = mprobe;
    module.pml_improbe = improbe;
}

}  // namespace ferry::openmpi::pml
