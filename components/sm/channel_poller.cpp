#include "channel_poller.hpp"

namespace ferry::sm {
namespace {

// A notification delays its message by two more transfers of a cache line. Polling a ring adds
// about a nanosecond to every empty poll.
constexpr std::size_t always_polled = 8;
// This many polls take far longer than any store takes to reach another core.
constexpr unsigned polls_per_sweep = 4096;

}  // namespace

bool ChannelPoller::add(SmChannel& channel) noexcept try {
    const Inbox& inbox = channel.inbox();
    work_flags_ = {};
    polled_rings_.reserve(std::bit_ceil(++channel_count_));
    flag_storage_.reserve(segments_.size() + 1 + 2 * always_polled);
    if (links_of(inbox) == nullptr)
        segments_.push_back(
            {&inbox.header(), std::vector<SmChannel*>(inbox.segment->geometry.links)});
    links_of(inbox)->channels[inbox.link_index] = &channel;
    return true;
} catch (const std::bad_alloc&) {
    return false;
}

void ChannelPoller::remove(SmChannel& channel) noexcept {
    work_flags_ = {};
    --channel_count_;
    std::erase(polled_rings_, &channel);
    if (Links* links = links_of(channel.inbox()))
        links->channels[channel.inbox().link_index] = nullptr;
    std::erase_if(segments_, [](const Links& links) {
        return std::ranges::count(links.channels, nullptr) == std::ssize(links.channels);
    });
}

ChannelPoller::Links* ChannelPoller::links_of(const Inbox& inbox) noexcept {
    const auto found = std::ranges::find(segments_, &inbox.header(), &Links::header);
    return found == segments_.end() ? nullptr : &*found;
}

void ChannelPoller::on_block_freed(const Inbox& inbox) noexcept {
    std::atomic<bool>& has_waiter = inbox.header().has_block_waiter;
    if (!has_waiter.load(std::memory_order_relaxed) || !has_waiter.exchange(false)) return;
    if (const Links* links = links_of(inbox)) {
        for (SmChannel* channel : links->channels) {
            if (channel != nullptr) channel->doorbell().notify_if_wanted(for_room);
        }
    }
}

bool ChannelPoller::poll() noexcept {
    has_many_active_ = std::exchange(active_, 0) > 1;
    if (is_quiet()) return false;
    if (is_asleep_) [[unlikely]]
        set_asleep(0);
    work_flags_ = {};
    const std::size_t watched = polled_rings_.size();
    const bool found = find_work();
    has_many_active_ |= polled_rings_.size() + 1 < watched;
    if (polled_rings_.size() > always_polled) {
        if (++polls_ % polls_per_sweep == 0) stop_polling_oldest();
    } else if (!found) {
        collect_work_flags();
    }
    return found;
}

void ChannelPoller::collect_work_flags() noexcept {
    flag_storage_.clear();
    for (const Links& links : segments_)
        flag_storage_.push_back(reinterpret_cast<const std::uint64_t*>(&links.header->ready_links));
    for (SmChannel* channel : polled_rings_) {
        channel->update_work_flags();
        std::ranges::copy(channel->work_flags(), std::back_inserter(flag_storage_));
    }
    work_flags_ = flag_storage_;
}

bool ChannelPoller::find_work() noexcept {
    bool found = false;
    // The rings are in as many mappings, so their misses in the caches and the TLB should overlap.
    const bool prefetches = polled_rings_.size() > always_polled;
    if (prefetches) {
        for (const SmChannel* channel : polled_rings_) __builtin_prefetch(channel->work_flags()[0]);
    }
    std::erase_if(polled_rings_, [&](SmChannel* channel) {
        if (!channel->has_work()) [[likely]]
            return false;
        if (prefetches) channel->prefetch_for_delivery();
        channel->is_ring_polled = false;
        channel->wake();
        return found = true;
    });
    for (Links& links : segments_) {
        if (links.header->ready_links.load() == 0) [[likely]]
            continue;
        wake_ready_links(links);
        found = true;
    }
    return found;
}

void ChannelPoller::wake_ready_links(Links& links) noexcept {
    for (std::uint64_t bits = links.header->ready_links.exchange(0); bits != 0; bits &= bits - 1) {
        for (auto link = std::size_t(std::countr_zero(bits)); link < links.channels.size();
             link += 64) {
            if (links.channels[link] != nullptr) links.channels[link]->wake();
        }
    }
}

// A peer may miss a request for notifications in the instant that it is made. So a channel stays
// polled from the sweep that makes its request until the next.
void ChannelPoller::stop_polling_oldest() noexcept {
    for (SmChannel* channel :
         std::span(polled_rings_).first(polled_rings_.size() - always_polled)) {
        if (channel->needs_ring_polling()) continue;
        channel->is_ring_polled = !channel->doorbell().has_requested();
        if (channel->is_ring_polled) channel->request_notify();
    }
    std::erase_if(polled_rings_, [](const SmChannel* channel) { return !channel->is_ring_polled; });
}

bool ChannelPoller::arm(bool wants_messages) noexcept {
    polls_ = 0;  // The requests are new, so the next sweep must not come at once.
    for (SmChannel* channel : polled_rings_) channel->prepare_to_sleep();
    set_asleep(for_packet | for_room | (wants_messages ? for_message : 0U));
    return !find_work();
}

void ChannelPoller::set_asleep(std::uint32_t reasons) noexcept {
    work_flags_ = {};
    is_asleep_ = reasons != 0;
    for (const Links& links : segments_) links.header->asleep.store(reasons);
}

}  // namespace ferry::sm
