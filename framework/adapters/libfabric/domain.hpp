// A domain: the lock of the objects that are opened from it, and its memory regions.
#pragma once

#include <map>
#include <mutex>

#include "fabric.hpp"

namespace ferry::libfabric {

class Domain final : public Object<Domain, fid_domain, FI_CLASS_DOMAIN> {
public:
    /// Throws ferry::Error if the provider lacks what `info` asks for.
    Domain(Fabric& parent, const fi_info& info);

    /// Guards the domain's objects. It may be held while calling ferry, but not while ferry makes
    /// progress, since completions take it.
    [[nodiscard]] std::unique_lock<std::mutex> lock() noexcept {
        return is_threaded ? std::unique_lock(mutex_) : std::unique_lock<std::mutex>();
    }

    // Each endpoint has a context of its own, in which every region is registered. These throw, and
    // need the lock.
    void add_context(Context& context);
    void remove_context(Context& context) noexcept;
    /// False if the key is taken.
    bool add_region(std::uint64_t key, std::span<std::byte> memory, unsigned access);
    void remove_region(std::uint64_t key) noexcept { regions_.erase(key); }

    const Reference<Fabric> fabric;
    const bool has_automatic_progress;
    /// Whether its objects may be used by several threads at once, counting ferry's own.
    bool is_threaded;

private:
    struct SharedRegion {
        void register_in(Context& context, std::uint64_t key);

        std::span<std::byte> memory;
        unsigned access;
        std::map<Context*, Region> registrations{};
    };

    std::mutex mutex_;
    std::vector<Context*> contexts_;
    std::map<std::uint64_t, SharedRegion> regions_;
};

}  // namespace ferry::libfabric
