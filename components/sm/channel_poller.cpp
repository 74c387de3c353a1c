#include "channel_poller.hpp"

namespace ferry::sm {
namespace {

// A notification delays its message by two more transfers of a cache line. Watching a ring adds
// about a nanosecond to every empty poll.
constexpr std::size_t always_watched = 8;
// This many polls take far longer than any store takes to reach another core.
constexpr unsigned polls_per_sweep = 4096;

}  // namespace

bool ChannelPoller::add(SmChannel& channel) noexcept try {
    const Inbox& inbox = channel.inbox();
    quiet_words_ = {};
    watched_.reserve(std::bit_ceil(++channel_count_));
    words_.reserve(segments_.size() + 1 + 2 * always_watched);
    if (links_of(inbox) == nullptr)
        segments_.push_back(
            {&inbox.header(), std::vector<SmChannel*>(inbox.segment->geometry.links)});
    links_of(inbox)->channels[inbox.link] = &channel;
    return true;
} catch (const std::bad_alloc&) {
    return false;
}

void ChannelPoller::remove(SmChannel& channel) noexcept {
    quiet_words_ = {};
    --channel_count_;
    std::erase(watched_, &channel);
    if (Links* links = links_of(channel.inbox())) links->channels[channel.inbox().link] = nullptr;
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
    quiet_words_ = {};
    const std::size_t watched = watched_.size();
    const bool found = find_work();
    has_many_active_ |= watched_.size() + 1 < watched;
    if (watched_.size() > always_watched) {
        if (++polls_ % polls_per_sweep == 0) unwatch_oldest();
    } else if (!found) {
        list_quiet_words();
    }
    return found;
}

void ChannelPoller::list_quiet_words() noexcept {
    words_.clear();
    for (const Links& links : segments_)
        words_.push_back(reinterpret_cast<const std::uint64_t*>(&links.header->ready_links));
    for (SmChannel* channel : watched_) {
        channel->update_work_flags();
        std::ranges::copy(channel->work_flags(), std::back_inserter(words_));
    }
    quiet_words_ = words_;
}

bool ChannelPoller::find_work() noexcept {
    bool found = false;
    // The rings are in as many mappings, so their misses in the caches and the TLB should overlap.
    const bool prefetches = watched_.size() > always_watched;
    if (prefetches) {
        for (const SmChannel* channel : watched_) __builtin_prefetch(channel->work_flags()[0]);
    }
    std::erase_if(watched_, [&](SmChannel* channel) {
        if (!channel->has_work()) [[likely]]
            return false;
        if (prefetches) channel->prefetch_for_delivery();
        channel->is_watched = false;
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
// watched from the sweep that makes its request until the next.
void ChannelPoller::unwatch_oldest() noexcept {
    for (SmChannel* channel : std::span(watched_).first(watched_.size() - always_watched)) {
        if (channel->must_be_watched()) continue;
        channel->is_watched = !channel->doorbell().has_requested();
        if (channel->is_watched) channel->request_notify();
    }
    std::erase_if(watched_, [](const SmChannel* channel) { return !channel->is_watched; });
}

bool ChannelPoller::arm(bool wants_messages) noexcept {
    polls_ = 0;  // The requests are new, so the next sweep must not come at once.
    for (SmChannel* channel : watched_) channel->prepare_to_sleep();
    set_asleep(for_packet | for_room | (wants_messages ? for_message : 0U));
    return !find_work();
}

void ChannelPoller::set_asleep(std::uint32_t reasons) noexcept {
    quiet_words_ = {};
    is_asleep_ = reasons != 0;
    for (const Links& links : segments_) links.header->asleep.store(reasons);
}

}  // namespace ferry::sm
