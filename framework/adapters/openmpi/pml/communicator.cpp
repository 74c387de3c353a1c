#include "communicator.hpp"

#include <cstdio>
#include <optional>

namespace ferry::openmpi::pml {
namespace {

#if OPAL_MAJOR_VERSION >= 5

std::uint32_t index_of(const ompi_communicator_t& communicator) noexcept {
    return communicator.c_index;
}

// The ranks of a communicator that was made from a group have not agreed on an index. PMIx has
// numbered it, and an intercommunicator may share the number of the one that its leaders used.
std::optional<std::uint32_t> mpi_session_context_of(
    const ompi_communicator_t& communicator) noexcept {
    if (OMPI_COMM_IS_GLOBAL_INDEX(&communicator) != 0) return std::nullopt;
    const ompi_comm_extended_cid_t& id = communicator.c_contextid;
    return std::uint32_t(id.cid_base << 1) | (id.cid_sub.u64 != 0 ? 1 : 0);
}

#else

std::uint32_t index_of(const ompi_communicator_t& communicator) noexcept {
    return communicator.c_contextid;
}

std::optional<std::uint32_t> mpi_session_context_of(const ompi_communicator_t& /*any*/) noexcept {
    return std::nullopt;
}

#endif

}  // namespace

Communicator::Communicator(ompi_communicator_t& communicator)
    : communicator_(communicator),
      endpoints_(std::size_t(communicator.c_remote_group->grp_proc_count)) {
    const auto rank = std::uint64_t(communicator.c_my_rank);
    if (const auto context = mpi_session_context_of(communicator)) {
        sent_bits_ = mpi_session_bit | std::uint64_t{*context} << tag_bits;
        immediate_ = rank;
    } else {
        sent_bits_ = std::uint64_t{index_of(communicator)} << (tag_bits + rank_bits) |
                     (rank << tag_bits & rank_mask);
        immediate_ = rank >> rank_bits;
        context_mask_ &= ~rank_mask;
    }
}

// The lookup makes the group hold the process, which is how the BTL knows that it still matters.
ferry_endpoint* Communicator::find_endpoint(int rank) noexcept try {
    const ompi_proc_t* process = ompi_comm_peer_lookup(&communicator_, rank);
    ferry_endpoint* found = state.btl->endpoint_for(process->super.proc_name);
    endpoints_[std::size_t(rank)].store(found, std::memory_order_release);
    return found;
} catch (const std::exception& error) {
    std::fprintf(stderr, "ferry: No endpoint can be made for rank %d: %s.\n", rank, error.what());
    ompi_mpi_abort(&communicator_, MPI_ERR_INTERN);
    std::abort();
}

}  // namespace ferry::openmpi::pml
