// This program interposes on the plugin's calls to libibverbs. While a Shim lives, they are
// counted, answer as its profile has it, and fail as it specifies. It must outlive the contexts
// that it affects.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "tests/rdma/profiles.hpp"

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

    explicit Shim(Profile answers = {});
    Shim(const Shim&) = delete;
    Shim& operator=(const Shim&) = delete;
    ~Shim();

    /// Moves a queue pair to the error state. False if none was working.
    bool fail_a_queue_pair(std::size_t which);

    const Profile profile;
    // These are set before a context opens.
    std::string only_device;        ///< If it is not empty, the others are not listed.
    std::uint8_t foreign_gids = 0;  ///< So many of other containers' addresses come first.
    int stated_max_qp = 0;
    std::size_t queue_pairs_granted = SIZE_MAX;  ///< To each context.

    /// It fails and leaves errno alone, as Broadcom's provider does.
    std::atomic<const char*> failing_verb = "";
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
    std::atomic<unsigned> reads = 0;
    std::atomic<unsigned> sends = 0;
    std::atomic<bool> is_write_last = false;  ///< Of the RDMA requests.
    std::atomic<unsigned> bad_local_addresses = 0;
    std::atomic<unsigned> early_resets = 0;
    std::atomic<std::size_t> registered_bytes = 0;

    std::mutex mutex;  // For the rest.
    std::set<ibv_qp*> queue_pairs;
    std::size_t most_queue_pairs = 0;  ///< That one context has had at once.
    std::vector<ibv_qp_attr> paths;    ///< Of each queue pair that has been connected.
    std::vector<unsigned> accesses;    ///< Of each registration.
    std::map<std::string, std::size_t> rdma_bytes;
    std::map<ibv_srq*, std::set<std::uint64_t>> receive_buffers;
    std::map<std::uint16_t, ibv_gid_entry> gid_of_lid;
    std::set<std::pair<ibv_pd*, std::uint32_t>> lkeys_at_other_addresses;
    std::map<ibv_qp*, std::thread::id> owed_last_wqe;  ///< With the thread that is destroying it.
};

}  // namespace ferry::test
