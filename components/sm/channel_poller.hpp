// Finds the armed channels that have work, with no system call. It reads the rings of those that
// were lately in use, and for all the rest one ready bitmap in each segment. Runs under the
// worker's lock.
#pragma once

#include "channel.hpp"

namespace ferry::sm {

class ChannelPoller final : public CompletionQueue {
public:
    /// False if memory has run out.
    bool add(SmChannel& channel) noexcept;
    void remove(SmChannel& channel) noexcept;
    /// The channel has been armed.
    void poll_ring_of(SmChannel& channel) noexcept {
        work_flags_ = {};
        if (!std::exchange(channel.is_ring_polled, true)) polled_rings_.push_back(&channel);
    }
    /// A channel has sent for the first time since it was polled.
    void count_active() noexcept { ++active_; }
    /// Whether several had sent before this pass, or have been woken by it. Waiting or prefetching
    /// for one of them would then delay the rest.
    [[nodiscard]] bool has_many_active() const noexcept { return has_many_active_; }
    /// Tells the peers that sleep for want of a block of that segment.
    void on_block_freed(const Inbox& inbox) noexcept;

    bool poll() noexcept override;
    bool arm(bool wants_messages) noexcept override;

private:
    struct Links {
        SegmentHeader* header;
        std::vector<SmChannel*> channels;  // By link number. Some are null.
    };

    Links* links_of(const Inbox& inbox) noexcept;
    [[gnu::noinline]] static void wake_ready_links(Links& links) noexcept;
    [[gnu::noinline]] void set_asleep(std::uint32_t reasons) noexcept;
    [[gnu::noinline]] void stop_polling_oldest() noexcept;
    bool find_work() noexcept;
    void collect_work_flags() noexcept;

    bool has_many_active_ = false;
    unsigned active_ = 0;
    unsigned polls_ = 0;
    std::vector<const std::uint64_t*> flag_storage_;
    std::vector<Links> segments_;
    std::vector<SmChannel*> polled_rings_;  // The one that was armed longest ago comes first.
    std::size_t channel_count_ = 0;
    bool is_asleep_ = false;
};

}  // namespace ferry::sm
