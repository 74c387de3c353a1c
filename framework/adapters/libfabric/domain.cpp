#include "domain.hpp"

#include "endpoint.hpp"

namespace ferry::libfabric {
namespace {

/// Ferry needs no registration of local buffers, so one without remote access is only a handle.
class MemoryRegion final : public Object<MemoryRegion, fid_mr, FI_CLASS_MR> {
public:
    MemoryRegion(Domain& domain, const iovec& memory, std::uint64_t access,
                 std::uint64_t wanted_key)
        : domain_(domain),
          access_(((access & FI_REMOTE_READ) != 0 ? FERRY_READ : 0) |
                  ((access & FI_REMOTE_WRITE) != 0 ? FERRY_WRITE : 0)) {
        key = wanted_key;
        const std::span bytes(static_cast<std::byte*>(memory.iov_base), memory.iov_len);
        const std::unique_lock lock = domain.lock();
        if (access_ != 0 && !domain.add_region(key, bytes, access_)) throw Error(FERRY_BAD_KEY);
    }
    ~MemoryRegion() {
        const std::unique_lock lock = domain_->lock();
        if (access_ != 0) domain_->remove_region(key);
    }

private:
    Reference<Domain> domain_;
    unsigned access_;
};

int register_pieces(fid* domain, const iovec* pieces, std::size_t count, std::uint64_t access,
                    std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr** opened,
                    void* context) noexcept {
    if (flags != 0) return -FI_EBADFLAGS;
    if (count != 1 || offset != 0 || (pieces->iov_base == nullptr && pieces->iov_len > 0))
        return -FI_EINVAL;
    return MemoryRegion::open(opened, context, Domain::of(domain), *pieces, access, key);
}

fi_ops_mr registration_functions{
    .size = sizeof(fi_ops_mr),
    .reg =
        [](fid* domain, const void* base, std::size_t size, std::uint64_t access,
           std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr** opened,
           void* context) {
            const iovec piece{const_cast<void*>(base), size};
            return register_pieces(domain, &piece, 1, access, offset, key, flags, opened, context);
        },
    .regv = register_pieces,
    .regattr =
        [](fid* domain, const fi_mr_attr* wanted, std::uint64_t flags, fid_mr** opened) {
            // Callers of earlier versions have no `iface`.
            const bool has_iface = Domain::of(domain).fabric->api_version >= FI_VERSION(1, 10);
            if (has_iface && wanted->iface != FI_HMEM_SYSTEM) return -FI_ENOSYS;
            return register_pieces(domain, wanted->mr_iov, wanted->iov_count, wanted->access,
                                   wanted->offset, wanted->requested_key, flags, opened,
                                   wanted->context);
        }};

template <typename Child>
constexpr auto open_child =
    [](fid_domain* domain, auto* attributes, auto** opened, void* context) -> int {
    if (attributes == nullptr) return -FI_EINVAL;
    return Child::open(opened, context, Domain::of(domain), *attributes);
};

fi_ops_domain domain_functions{.size = sizeof(fi_ops_domain),
                               .av_open = open_child<AddressVector>,
                               .cq_open = open_child<CompletionQueue>,
                               .endpoint = open_child<Endpoint>,
                               .scalable_ep = unsupported,
                               .cntr_open = open_child<Counter>,
                               .poll_open = unsupported,
                               .stx_ctx = unsupported,
                               .srx_ctx = unsupported,
                               .query_atomic = query_atomic,
                               .query_collective = unsupported,
                               .endpoint2 = unsupported};

}  // namespace

Domain::Domain(Fabric& parent, const fi_info& info)
    : fabric(parent),
      has_automatic_progress(info.domain_attr->data_progress == FI_PROGRESS_AUTO),
      is_threaded(info.domain_attr->threading != FI_THREAD_DOMAIN || has_automatic_progress) {
    if (!satisfies(info)) throw Error(FERRY_INVALID);
    ops = &domain_functions;
    mr = &registration_functions;
}

void Domain::SharedRegion::register_in(Context& context, std::uint64_t key) {
    check((registrations[&context] = context.expose(memory, access)).set_number(key));
}

void Domain::add_context(Context& context) try {
    contexts_.push_back(&context);
    for (auto& [key, region] : regions_) region.register_in(context, key);
} catch (...) {
    remove_context(context);
    throw;
}

void Domain::remove_context(Context& context) noexcept {
    std::erase(contexts_, &context);
    for (auto& [key, region] : regions_) region.registrations.erase(&context);
}

bool Domain::add_region(std::uint64_t key, std::span<std::byte> memory, unsigned access) {
    if (regions_.contains(key)) return false;
    SharedRegion region{memory, access};
    for (Context* context : contexts_) region.register_in(*context, key);
    regions_.emplace(key, std::move(region));
    return true;
}

}  // namespace ferry::libfabric
