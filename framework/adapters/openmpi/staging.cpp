#include "staging.hpp"

#include "device.hpp"

namespace ferry::openmpi {
namespace {

// Larger chunks spend fewer round trips, and hold more host memory for each transfer.
constexpr std::size_t staging_chunk = 4 << 20;

class StagedCopy {
public:
    StagedCopy(Transfer& transfer, std::size_t size, const Key& key, std::uint64_t offset)
        : transfer_(transfer),
          size_(size),
          key_(key),
          offset_(offset),
          bounce_(new std::byte[std::min(size, staging_chunk)]) {}

    /// Goes on until a chunk is posted, or all are done.
    Status advance() noexcept {
        Status status = FERRY_DONE;
        while (status == FERRY_DONE && copied_ < size_) {
            status = start_chunk();
            if (status == FERRY_DONE) status = finish_chunk();
        }
        return status;
    }

private:
    static void on_chunk(ferry_request* request, Status status) noexcept {
        auto* staged = static_cast<StagedCopy*>(request->user);
        Transfer& transfer = staged->transfer_;
        if (!transfer.is_awaited()) status = FERRY_CLOSED;  // The device memory may be gone.
        if (status == FERRY_DONE) status = staged->finish_chunk();
        if (status == FERRY_DONE) status = staged->advance();
        if (status == FERRY_POSTED) return;
        delete staged;
        transfer.request.completion(&transfer.request, status);
    }

    Status start_chunk() noexcept {
        ferry_endpoint* peer = Module::peer(transfer_.endpoint);
        if (transfer_.fetches)
            return ferry_get(peer, bounce_.get(), chunk(), &key_, offset_ + copied_, &request_);
        if (!copy_with_device(bounce_.get(), on_device(), chunk())) return FERRY_BAD_BUFFER;
        return ferry_put(peer, bounce_.get(), chunk(), &key_, offset_ + copied_, &request_);
    }

    Status finish_chunk() noexcept {
        if (transfer_.fetches && !copy_with_device(on_device(), bounce_.get(), chunk()))
            return FERRY_BAD_BUFFER;
        copied_ += chunk();
        return FERRY_DONE;
    }

    [[nodiscard]] std::size_t chunk() const noexcept {
        return std::min(size_ - copied_, staging_chunk);
    }
    [[nodiscard]] std::byte* on_device() const noexcept {
        return static_cast<std::byte*>(transfer_.local_address) + copied_;
    }

    Transfer& transfer_;
    const std::size_t size_;
    const Key key_;
    const std::uint64_t offset_;
    const std::unique_ptr<std::byte[]> bounce_;  // NOLINT(modernize-avoid-c-arrays)
    std::size_t copied_ = 0;
    ferry_request request_{on_chunk, this, {}};
};

}  // namespace

Status start_staged(Transfer& transfer, std::size_t size, const Key& key,
                    std::uint64_t offset) noexcept try {
    auto* staged = new StagedCopy(transfer, size, key, offset);
    const Status status = staged->advance();
    if (status != FERRY_POSTED) delete staged;  // Otherwise its last completion does.
    return status;
} catch (const std::bad_alloc&) {
    return FERRY_NO_RESOURCES;
}

}  // namespace ferry::openmpi
