#include "request.hpp"

namespace ferry::openmpi::pml {
namespace {

int free_request(ompi_request_t** handle) noexcept {
    static_cast<Request*>(std::exchange(*handle, MPI_REQUEST_NULL))->release_handle();
    return OMPI_SUCCESS;
}

int free_completed_send(ompi_request_t** handle) noexcept {
    *handle = MPI_REQUEST_NULL;
    ferry_write_batches(state.context);
    return OMPI_SUCCESS;
}

void construct(opal_object_t* object) noexcept {
    auto* request = reinterpret_cast<Request*>(object);
    request->req_type = OMPI_REQUEST_PML;
    request->req_start = Request::start_persistent;
    request->req_free = free_request;
    request->converted = nullptr;
    request->operation.user = request;
    OBJ_CONSTRUCT(&request->convertor, opal_convertor_t);
}

// A program may have left it active, which a debugging build of Open MPI would assert on.
void destruct(opal_object_t* object) noexcept {
    auto* request = reinterpret_cast<Request*>(object);
    OMPI_REQUEST_FINI(request);
    OBJ_DESTRUCT(&request->convertor);
}

opal_class_t request_class{.cls_name = "ferry_pml_request_t",
                           .cls_parent = OBJ_CLASS(ompi_request_t),
                           .cls_construct = construct,
                           .cls_destruct = destruct,
                           .cls_sizeof = sizeof(Request)};

}  // namespace

bool Request::create_pool() noexcept {
    state.completed_send = ompi_request_empty;
    state.completed_send.req_f_to_c_index = MPI_UNDEFINED;
    state.completed_send.req_free = free_completed_send;

    constexpr int growth = 64;
    OBJ_CONSTRUCT(&state.requests, opal_free_list_t);
    return opal_free_list_init(&state.requests, sizeof(Request), std::size_t(opal_cache_line_size),
                               &request_class, 0, 0, growth, -1, growth, nullptr, 0, nullptr,
                               nullptr, nullptr) == OPAL_SUCCESS;
}

int Request::make_persistent(ompi_communicator_t* communicator, const Arguments& arguments,
                             int (*start)(Request&, const Arguments&),
                             ompi_request_t** made) noexcept {
    Request* request = make(communicator, true);
    if (request == nullptr) return OMPI_ERR_OUT_OF_RESOURCE;
    OMPI_DATATYPE_RETAIN(arguments.buffer.datatype);
    request->req_cancel = nullptr;
    request->persistent_arguments = arguments;
    request->persistent_start = start;
    *made = request;
    return OMPI_SUCCESS;
}

int Request::start_persistent(std::size_t count, ompi_request_t** requests) noexcept {
    for (ompi_request_t* each : std::span(requests, count)) {
        if (each == nullptr || each->req_type != OMPI_REQUEST_PML) continue;
        auto& request = static_cast<Request&>(*each);
        const int error = request.persistent_start(request, request.persistent_arguments);
        if (error != OMPI_SUCCESS) return error;
    }
    return OMPI_SUCCESS;
}

void Request::start_converting(const TypedBuffer& buffer, bool is_send) noexcept {
    converted = buffer.datatype;
    OMPI_DATATYPE_RETAIN(converted);
    (is_send ? opal_convertor_copy_and_prepare_for_send : opal_convertor_copy_and_prepare_for_recv)(
        ompi_mpi_local_convertor, &converted->super, buffer.count, buffer.address, 0, &convertor);
}

void Request::stop_converting() noexcept {
    opal_convertor_cleanup(&convertor);
    OMPI_DATATYPE_RELEASE(converted);
    converted = nullptr;
}

std::size_t Request::pack(void* user, void* piece, std::size_t size) noexcept {
    iovec room{piece, size};
    std::uint32_t pieces = 1;
    const bool has_packed =
        opal_convertor_pack(&static_cast<Request*>(user)->convertor, &room, &pieces, &size) >= 0;
    return has_packed ? size : 0;
}

void Request::unpack(void* user, const void* piece, std::size_t size) noexcept {
    iovec bytes{const_cast<void*>(piece), size};
    std::uint32_t pieces = 1;
    opal_convertor_unpack(&static_cast<Request*>(user)->convertor, &bytes, &pieces, &size);
}

}  // namespace ferry::openmpi::pml
