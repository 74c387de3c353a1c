// This program interposes on the plugin's calls to libibverbs. While a Shim lives, they are
// counted, and fail as it specifies. It must outlive the contexts that it affects.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <set>
#include <string>

struct ibv_qp;

namespace ferry::test {

struct Shim {
    /// While this lives, that verb blocks on that device. Of ibv_modify_qp, only the move to RTR.
    class Hold {
    public:
        Hold(Shim& shim, const char* verb, const char* device) : shim_(shim) {
            shim.held_device = device;
            shim.held_verb = verb;
        }
        Hold(const Hold&) = delete;
        Hold& operator=(const Hold&) = delete;
        ~Hold() { shim_.held_verb = ""; }

    private:
        Shim& shim_;
    };

    Shim();
    Shim(const Shim&) = delete;
    Shim& operator=(const Shim&) = delete;
    ~Shim();

    /// Moves a queue pair to the error state. False if none was working.
    bool fail_a_queue_pair(std::size_t which);

    // These fail and leave errno alone, as Broadcom's provider does.
    std::atomic<const char*> failing_verb = "";
    std::atomic<std::uint32_t> max_inline = UINT32_MAX;

    std::atomic<int> pin_error = 0;
    std::atomic<int> send_error = 0;  ///< What posting any request returns.
    std::atomic<int> rdma_error = 0;  ///< What posting an RDMA write or read returns.
    std::atomic<std::uint32_t> overstated_packets = 0;  ///< In rq_psn, after a failure.
    std::atomic<bool> fatal_events = false;  ///< Reports a GID change as a device failure.
    std::atomic<const char*> held_verb = "";
    std::atomic<const char*> held_device = "";

    std::atomic<unsigned> refusals = 0;
    std::atomic<unsigned> held = 0;  ///< A move to RTR that has been held then times out.
    std::atomic<unsigned> destroyed = 0;
    std::atomic<unsigned> rdma_posts = 0;
    std::atomic<std::size_t> registered_bytes = 0;

    std::mutex mutex;
    std::set<ibv_qp*> queue_pairs;
};

}  // namespace ferry::test
