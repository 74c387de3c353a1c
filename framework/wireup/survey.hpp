// The state of one ferry_survey(), which probes every route to some peers until the peer is
// authenticated, and makes no link. It does no I/O and reads no clock. The caller's thread fills it
// and reads the results; in between, the connection manager runs it on the progress thread.
#pragma once

#include <deque>
#include <future>

#include "framework/wireup/peer.hpp"

namespace ferry::wireup {

class Survey {
public:
    /// A connect gets at least this long, so that no address is blamed for lack of time. While
    /// others wait for its descriptor, it gets no longer.
    static constexpr Duration min_connect_time = std::chrono::milliseconds(500);

    struct Probe {
        Survey& survey;
        ferry_endpoint* endpoint;
        const net::ModexRecord& peer;
        net::Route route;       ///< It gets a small MSS if large packets are dropped.
        Probe* best = nullptr;  ///< The best-ranked probe of this address, which holds its result.
        Outcome outcome{};
        std::optional<net::Address> source{};  ///< Set once the address is known to work.
        ConnectionId connection = 0;           ///< While an attempt is under way.
        unsigned hang_ups = 0;
    };

    explicit Survey(const CmSettings& settings) : settings_(settings) {}

    // For the caller's thread.
    void add(ferry_endpoint* endpoint, net::ModexRecord record);
    void report(ferry_path_handler* found, void* user) const;
    std::promise<void> finished;

    // For the connection manager.
    void start(Time now, Duration timeout) noexcept;
    /// The next probe to dial, if one may be dialed now.
    Probe* start_next(Time now);
    /// No more connections may be open at once than are open now.
    void limit_connections() noexcept;
    /// Whether probes have to wait for others' descriptors.
    [[nodiscard]] bool has_queue() const noexcept { return limit_ < SIZE_MAX && !waiting_.empty(); }
    void proven(Probe& probe, const std::optional<net::Address>& source) noexcept;
    void failed(Probe& probe, const Outcome& outcome);
    [[nodiscard]] Time next_event(Time now) const noexcept {
        return waiting_.empty() || open_ >= limit_ ? deadline_ : now;
    }
    [[nodiscard]] bool is_over(Time now) const noexcept;
    [[nodiscard]] const std::deque<Probe>& probes() const noexcept { return probes_; }

private:
    const CmSettings& settings_;
    std::deque<net::ModexRecord> records_;
    std::deque<Probe> probes_;
    std::vector<std::pair<Probe, net::Omission::Reason>> omitted_;
    std::deque<Probe*> waiting_;
    std::size_t open_ = 0;
    std::size_t limit_ = SIZE_MAX;
    Time last_dial_{};
    Time deadline_{};
};

}  // namespace ferry::wireup
