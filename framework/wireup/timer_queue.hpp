// Timers in order of expiry, with at most one for each key. It is for use by one thread.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "framework/base/name.hpp"

namespace ferry::wireup {

template <typename Key>
class TimerQueue {
public:
    /// Setting `never` cancels the key's timer.
    void set(const Key& key, Time due) {
        if (const auto old = due_.extract(key)) order_.erase({old.mapped(), key});
        if (due == never) return;
        due_.emplace(key, due);
        order_.emplace(due, key);
    }

    [[nodiscard]] Time next() const noexcept {
        return order_.empty() ? never : order_.begin()->first;
    }

    std::optional<Key> take_due(Time now) {
        if (next() > now) return std::nullopt;
        Key key = order_.begin()->second;
        set(key, never);
        return key;
    }

private:
    std::map<Key, Time> due_;
    std::set<std::pair<Time, Key>> order_;
};

}  // namespace ferry::wireup
