// What the PML keeps for a communicator: its peers' endpoints, and how MPI's envelope is laid out
// in ferry's. Any thread.
//
//   bit 63   62 ... 47        46 ... 32         31 ... 0
//        0   communicator     sender's rank     MPI's tag
//        1   communicator of an MPI session     MPI's tag
//
// The bits of the rank that do not fit go as immediate data. Receives select by endpoint, and use
// the rank only to fill in their status.
#pragma once

#include "pml.hpp"

struct mca_pml_comm_t {};

namespace ferry::openmpi::pml {

class Communicator : public mca_pml_comm_t {
public:
    static constexpr std::uint32_t max_index = 0xffff;

    /// Throws std::bad_alloc.
    explicit Communicator(ompi_communicator_t& communicator);

    static Communicator& of(ompi_communicator_t* communicator) noexcept {
        return *static_cast<Communicator*>(communicator->c_pml_comm);
    }
    static void describe(const Envelope& envelope, ompi_status_public_t& status) noexcept {
        const std::uint64_t high = envelope.immediate;
        status.MPI_SOURCE = int((envelope.tag & mpi_session_bit) != 0
                                    ? high
                                    : high << rank_bits | (envelope.tag & rank_mask) >> tag_bits);
        status.MPI_TAG = int(std::uint32_t(envelope.tag));
        status._ucount = envelope.size;
        status._cancelled = 0;
    }

    ferry_endpoint* endpoint(int rank) noexcept {
        ferry_endpoint* known = endpoints_[std::size_t(rank)].load(std::memory_order_acquire);
        return known != nullptr ? known : find_endpoint(rank);
    }
    [[nodiscard]] TaggedMessage message(int tag, std::uint64_t flags) const noexcept {
        return {.tag = sent_bits_ | std::uint32_t(tag), .immediate = immediate_, .flags = flags};
    }
    [[nodiscard]] Selector any_message() const noexcept {
        return {nullptr, sent_bits_, context_mask_};
    }
    /// MPI_ANY_TAG leaves out the negative tags, which are those of collectives.
    Selector selector(int source, int tag) noexcept {
        const bool any_tag = tag == MPI_ANY_TAG;
        return {source == MPI_ANY_SOURCE ? nullptr : endpoint(source),
                sent_bits_ | (any_tag ? 0 : std::uint32_t(tag)),
                context_mask_ | (any_tag ? 1U << 31 : UINT32_MAX)};
    }

private:
    static constexpr int tag_bits = 32;
    static constexpr int rank_bits = 15;
    static constexpr std::uint64_t rank_mask = ((std::uint64_t{1} << rank_bits) - 1) << tag_bits;
    static constexpr std::uint64_t mpi_session_bit = std::uint64_t{1} << 63;

    [[gnu::noinline]] ferry_endpoint* find_endpoint(int rank) noexcept;

    ompi_communicator_t& communicator_;
    std::uint64_t sent_bits_;
    std::uint64_t immediate_;
    std::uint64_t context_mask_ = ~std::uint64_t{UINT32_MAX};
    // By rank in the remote group. The release in find_endpoint() pairs with endpoint().
    std::vector<std::atomic<ferry_endpoint*>> endpoints_;
};

}  // namespace ferry::openmpi::pml
