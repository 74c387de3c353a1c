// An MPI request for a send or a receive, and the ferry request inside it. Any thread that Open MPI
// allows.
#pragma once

#include "../device.hpp"
#include "communicator.hpp"

namespace ferry::openmpi::pml {

/// A buffer as MPI describes it.
struct TypedBuffer {
    [[nodiscard]] std::size_t size() const noexcept { return count * datatype->super.size; }
    [[nodiscard]] void* first_byte() const noexcept {
        return static_cast<std::byte*>(address) + datatype->super.true_lb;
    }
    /// Whether only a convertor can reach its bytes, since they are scattered or on a device.
    [[nodiscard]] bool needs_convertor() const noexcept {
        const opal_datatype_t& type = datatype->super;
        const bool is_contiguous =
            (type.flags & OPAL_DATATYPE_FLAG_NO_GAPS) != 0 ||
            ((type.flags & OPAL_DATATYPE_FLAG_CONTIGUOUS) != 0 && count == 1);
        return size() > 0 && (!is_contiguous || is_on_device(first_byte()));
    }

    void* address;
    std::size_t count;
    ompi_datatype_t* datatype;
};

/// The arguments of a send or a receive.
struct Arguments {
    TypedBuffer buffer;
    int peer;
    int tag;
    mca_pml_base_send_mode_t mode;
};

/// Open MPI's free list constructs it, and it is reused without being constructed again.
struct Request : ompi_request_t {
    /// Why a receive that has not matched will never do so. It is canceled once it has both.
    enum Unmatched : std::int32_t { cancel_wanted = 1, source_ended = 2 };

    static bool create_pool() noexcept;

    /// An inactive request that the caller holds, or null if memory has run out.
    static Request* make(ompi_communicator_t* communicator, bool is_persistent = false) noexcept {
        auto* request = reinterpret_cast<Request*>(opal_free_list_get(&state.requests));
        if (request == nullptr) [[unlikely]]
            return nullptr;
        OMPI_REQUEST_INIT(request, is_persistent);
        request->req_mpi_object.comm = communicator;
        if (!OMPI_COMM_IS_INTRINSIC(communicator)) OBJ_RETAIN(communicator);
        request->references = 1;
        return request;
    }
    /// For MPI_Start, which calls `start`.
    static int make_persistent(ompi_communicator_t* communicator, const Arguments& arguments,
                               int (*start)(Request&, const Arguments&),
                               ompi_request_t** made) noexcept;
    static int start_persistent(std::size_t count, ompi_request_t** requests) noexcept;

    /// The operation holds the request until finish().
    void activate(void (*completion)(ferry_request*, Status)) noexcept {
        if (req_persistent) {
            OPAL_THREAD_ADD_FETCH32(&references, 1);
        } else {
            references = 2;  // No other thread has it yet.
        }
        req_complete = REQUEST_PENDING;
        req_state = OMPI_REQUEST_ACTIVE;
        operation.completion = completion;
    }
    void finish(int error) noexcept {
        if (converted != nullptr) [[unlikely]]
            stop_converting();
        req_status.MPI_ERROR = error;
        fence(std::memory_order_release);  // Pairs with the barrier in Open MPI's waits and tests.
        ompi_request_complete(this, true);
        release();
    }
    /// For the request's holder, which may free it before it is complete.
    void release_handle() noexcept {
        OMPI_REQUEST_FINI(this);
        release();
    }
    /// Waits for a blocking call's request, frees it, and returns its error.
    int wait_and_free(ompi_status_public_t* status) noexcept {
        // Open MPI's own wait lets all but one thread sleep, which pays for any but a short wait.
        constexpr unsigned direct_polls = 256;
        const auto is_complete = [this] { return REQUEST_COMPLETE(this); };
        for (unsigned polls = 0; polls < direct_polls && !is_complete(); ++polls)
            state.progress(is_complete);
        ompi_request_wait_completion(this);
        if (status != MPI_STATUS_IGNORE) OMPI_COPY_STATUS(status, req_status, false);
        const int error = req_status.MPI_ERROR;
        release_handle();
        return error;
    }

    /// Prepares the convertor, which lasts until the request is complete.
    [[gnu::noinline]] void start_converting(const TypedBuffer& buffer, bool is_send) noexcept;
    [[gnu::noinline]] void stop_converting() noexcept;
    // For ferry, with the request as `user`.
    static std::size_t pack(void* user, void* piece, std::size_t size) noexcept;
    static void unpack(void* user, const void* piece, std::size_t size) noexcept;

    volatile std::int32_t references;  ///< Its holder's, and that of an operation under way.
    volatile std::int32_t unmatched;
    ompi_datatype_t* converted;  ///< Held while the convertor is in use, and otherwise null.
    Envelope envelope;           ///< For a send, only its peer.
    ferry_request operation;
    void* buffered;  ///< A buffered send's copy, in the program's attached buffer.
    Arguments persistent_arguments;
    int (*persistent_start)(Request&, const Arguments&);
    opal_convertor_t convertor;

private:
    // Open MPI's atomics are relaxed.
    static void fence(std::memory_order order) noexcept {
        if (opal_using_threads()) std::atomic_thread_fence(order);
    }
    void release() noexcept {
        fence(std::memory_order_release);  // Pairs with the next, in whichever thread is last.
        if (references > 1 && OPAL_THREAD_ADD_FETCH32(&references, -1) > 0) return;
        fence(std::memory_order_acquire);
        if (req_persistent) [[unlikely]]
            OMPI_DATATYPE_RELEASE(persistent_arguments.buffer.datatype);
        if (!OMPI_COMM_IS_INTRINSIC(req_mpi_object.comm)) OBJ_RELEASE(req_mpi_object.comm);
        opal_free_list_return(&state.requests, &super);
    }
};

/// Ferry's completion for a request, which calls `Complete` unless Open MPI is being torn down.
template <void (*Complete)(Request&, Status)>
[[gnu::flatten]] void completion(ferry_request* operation, Status status) noexcept {
    if (!state.btl->is_finalizing) Complete(*static_cast<Request*>(operation->user), status);
}

}  // namespace ferry::openmpi::pml
