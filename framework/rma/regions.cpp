#include "framework/rma/regions.hpp"

#include <sodium.h>
#include <sys/mman.h>

#include <bit>

namespace ferry::rma {
namespace {

// Keeps the trailer off the cache lines of the data, which peers may be writing.
constexpr std::size_t trailer_room = 256;

}  // namespace

Region::Region(RegionOwner& owner, std::size_t size) : Region(owner, {}, FERRY_READ | FERRY_WRITE) {
    if (size > PTRDIFF_MAX) throw std::bad_alloc();
    const std::size_t whole = (size / trailer_room + 2) * trailer_room;
    if (const auto error = memory_.create(whole, descriptor_)) throw std::system_error(error);
    bytes_ = memory_.bytes().first(size);
    new (&RegionTrailer::of(memory_)) RegionTrailer{size, true};
}

// Peers keep their mappings until they see that `live` is false, so the pages are freed explicitly.
Region::~Region() {
    registration_.reset();
    if (memory_.bytes().empty()) return;
    RegionTrailer::of(memory_).live.store(false);
    madvise(memory_.bytes().data(), memory_.bytes().size(), MADV_REMOVE);
}

Key Region::key() const noexcept {
    KeyFields fields{name_, bool(descriptor_)};
    if (registration_) {
        fields.registered_rights = std::uint8_t(rights_);
        fields.ports = registration_->keys.ports;
        fields.rkeys = registration_->keys.rkeys;
        fields.address = registration_->keys.address;
        fields.size = bytes_.size();
        fields.checksum = -fields.sum();
    }
    return std::bit_cast<Key>(fields);
}

void Region::register_memory(Component& component, PortMask ports) noexcept {
    if (!registration_)
        registration_ = component.register_memory({bytes_, rights_, registered_address(), ports});
}

// A device soon reuses an rkey, so a stale key is detected by its address, whose upper bits are
// random. The lower bits are those of the real address, so that huge pages stay aligned.
std::uint64_t Region::registered_address() const noexcept {
    constexpr std::uint64_t within_a_huge_page = (1U << 30) - 1;
    const std::uint64_t random = std::bit_cast<std::array<std::uint64_t, 2>>(name_.secret)[0] >> 2;
    return (random & ~within_a_huge_page) |
           (reinterpret_cast<std::uintptr_t>(bytes_.data()) & within_a_huge_page);
}

Region& Regions::add(std::unique_ptr<Region> region) {
    if (free_slots_.empty()) {
        free_slots_.reserve(std::bit_ceil(slots_.size() + 1));  // So that remove() cannot fail.
        slots_.emplace_back();
        free_slots_.push_back(static_cast<std::uint32_t>(slots_.size() - 1));
    }
    const std::uint32_t index = region->name_.index = free_slots_.back();
    free_slots_.pop_back();
    if (secrets_left_ == 0) {
        std::array<unsigned char, randombytes_SEEDBYTES> seed{};
        randombytes_buf(seed.data(), seed.size());
        randombytes_buf_deterministic(secrets_.data(), sizeof secrets_, seed.data());
        secrets_left_ = secrets_.size();
    }
    region->name_.secret = secrets_[--secrets_left_];
    return *(slots_[index] = std::move(region));
}

bool Regions::set_number(Region& region, std::uint64_t number) {
    if (region.number_ || !by_number_.emplace(number, &region).second) return false;
    region.number_ = number;
    return true;
}

void Regions::remove(const Region& region) noexcept {
    if (region.number_) by_number_.erase(*region.number_);
    free_slots_.push_back(region.name_.index);
    slots_[free_slots_.back()].reset();
}

Region* Regions::find(const RegionName& name) const noexcept {
    if (closed_) return nullptr;
    const auto theirs = std::bit_cast<std::array<std::uint64_t, 2>>(name.secret);
    if (name.index == RegionName::by_number) {
        const auto found = by_number_.find(theirs[0]);
        return found == by_number_.end() ? nullptr : found->second;
    }
    Region* region = name.index < slots_.size() ? slots_[name.index].get() : nullptr;
    if (region == nullptr) return nullptr;
    // The comparison takes constant time, so that timing reveals nothing of the secret.
    const auto ours = std::bit_cast<std::array<std::uint64_t, 2>>(region->name_.secret);
    return ((ours[0] ^ theirs[0]) | (ours[1] ^ theirs[1])) == 0 ? region : nullptr;
}

}  // namespace ferry::rma
