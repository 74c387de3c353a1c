#include "address_vector.hpp"

namespace ferry::libfabric {
namespace {

int insert_addresses(fid_av* handle, const void* given, std::size_t count, fi_addr_t* indexes,
                     std::uint64_t flags, void* errors) noexcept {
    if ((flags & ~(FI_MORE | FI_SYNC_ERR)) != 0) return -FI_EBADFLAGS;
    AddressVector& vector = AddressVector::of(handle);
    const std::unique_lock lock = vector.domain->lock();
    return guarded([&] {
        int inserted = 0;
        for (std::size_t i = 0; i < count; ++i) {
            const fi_addr_t index = vector.insert(static_cast<const ferry_address*>(given)[i]);
            const bool is_valid = index != FI_ADDR_NOTAVAIL;
            if (indexes != nullptr) indexes[i] = index;
            if ((flags & FI_SYNC_ERR) != 0) static_cast<int*>(errors)[i] = is_valid ? 0 : FI_EINVAL;
            inserted += is_valid ? 1 : 0;
        }
        return inserted;
    });
}

int remove_addresses(fid_av* handle, fi_addr_t* indexes, std::size_t count,
                     std::uint64_t flags) noexcept {
    if (flags != 0) return -FI_EBADFLAGS;
    AddressVector& vector = AddressVector::of(handle);
    const std::unique_lock lock = vector.domain->lock();
    return guarded([&] {
        bool has_found_all = true;
        for (const fi_addr_t index : std::span(indexes, count))
            has_found_all &= vector.remove(index);
        return has_found_all ? 0 : -FI_EINVAL;
    });
}

int look_up(fid_av* handle, fi_addr_t index, void* into, std::size_t* size) noexcept {
    const AddressVector& vector = AddressVector::of(handle);
    const std::unique_lock lock = vector.domain->lock();
    const ferry_address* address = vector.find(index);
    if (address == nullptr) return -FI_EINVAL;
    const std::size_t room = std::exchange(*size, sizeof *address);
    copy_bytes(bytes_of(*address).first(std::min(room, *size)), static_cast<std::byte*>(into));
    return 0;
}

fi_ops_av vector_functions{
    .size = sizeof(fi_ops_av),
    .insert = insert_addresses,
    .insertsvc = unsupported,
    .insertsym = unsupported,
    .remove = remove_addresses,
    .lookup = look_up,
    .straddr = [](fid_av* /*vector*/, const void* address, char* text,
                  std::size_t* size) -> const char* {
        *size = ferry_address_text(static_cast<const ferry_address*>(address), text, *size) + 1;
        return text;
    },
    .av_set = unsupported};

}  // namespace

AddressVector::AddressVector(Domain& parent, const fi_av_attr& attributes) : domain(parent) {
    if (attributes.name != nullptr || (attributes.flags & ~FI_SYMMETRIC) != 0) throw_unsupported();
    ops = &vector_functions;
}

fi_addr_t AddressVector::insert(const ferry_address& address) {
    if (ferry_address_text(&address, nullptr, 0) == 0) return FI_ADDR_NOTAVAIL;
    ++insertions_;
    if (free_.empty()) {
        addresses_.push_back(address);
        return size() - 1;
    }
    const fi_addr_t index = free_.extract(free_.begin()).value();
    addresses_[index] = address;
    return index;
}

bool AddressVector::remove(fi_addr_t index) {
    ++removals_;
    return index < size() && free_.insert(index).second;
}

}  // namespace ferry::libfabric
