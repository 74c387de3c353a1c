// What the module does about a peer that is lost, or an operation that fails.
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <thread>

#include "module.hpp"

namespace ferry::openmpi {
namespace {

// A rank that has been wrongly declared failed finds its links closed. In this time it hears of its
// own failure, and ends before it can blame the healthy ranks. Longer would delay real recoveries.
constexpr std::chrono::milliseconds loss_report_delay{500};

// The other errors are this rank's own, which no recovery from a peer's death can mend.
bool is_loss(Status status) noexcept {
    return status == FERRY_PEER_LOST || status == FERRY_UNREACHABLE || status == FERRY_CLOSED;
}

// Open MPI tells a BTL of a remote peer only at the first send to it, so a peer may be missing from
// the module's own list.
opal_proc_t* proc_of(ferry_endpoint* peer) noexcept {
    return opal_proc_for_name({job_named(ferry_endpoint_job(peer)), ferry_endpoint_rank(peer)});
}

// Open MPI 5 reports an abort through PMIx, which would overtake what is still in stderr's pipe.
void let_launcher_read_stderr() noexcept {
    struct stat status {};
    if (fstat(STDERR_FILENO, &status) != 0 || !S_ISFIFO(status.st_mode)) return;
    int unread = 0;
    for (int millis = 0; millis < 1000; ++millis) {
        if (ioctl(STDERR_FILENO, FIONREAD, &unread) != 0 || unread == 0) return;
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
}

// ob1 ends the job, unless ULFM is on and it is told which process has failed.
void report(Module& module, ferry_endpoint* peer, Status status, opal_proc_t* failed) noexcept {
    ferry_connect(peer);  // Makes ferry log a loss that it has not yet reported.
    std::array<char, 100> text{};
    std::snprintf(text.data(), text.size(), "ferry: rank %u: %s", ferry_endpoint_rank(peer),
                  ferry_status_text(status));
    if (module.on_error == nullptr) {
        std::fprintf(stderr, "%s\n  The PML takes no errors from a BTL, so ferry ends the job.\n",
                     text.data());
    }
    let_launcher_read_stderr();
    if (module.on_error == nullptr) std::_Exit(EXIT_FAILURE);
    module.on_error(&module, MCA_BTL_ERROR_FLAGS_FATAL, failed, text.data());
}

// After MPI_Comm_disconnect, another job's failure is none of this one's concern. Open MPI does not
// tell a BTL of that. But every group holds a reference to each of its processes, beside that of
// the list of processes, and that of the BML once it has added the process.
bool is_disconnected(Module& module, ferry_endpoint* peer) noexcept {
    const opal_proc_t* proc = proc_of(peer);
    if (proc == nullptr || proc->proc_name.jobid == OPAL_PROC_MY_NAME.jobid) return false;
    const std::lock_guard lock(module.mutex);
    return proc->super.super.obj_reference_count <= (module.procs.contains(peer) ? 2 : 1);
}

void report_next_loss(Module& module) noexcept {
    std::unique_lock lock(module.mutex);
    if (module.unreported.empty() ||
        module.unreported.front().due > std::chrono::steady_clock::now()) {
        return;
    }
    const Loss loss = module.unreported.front();
    module.unreported.pop_front();
    lock.unlock();
    report(module, loss.peer, loss.status, proc_of(loss.peer));
}

// Ferry would wait much longer for a silent peer. ULFM has no way to tell a BTL, and a job can have
// thousands of peers, so each call checks one.
void abandon_next_failed_peer(Module& module) noexcept {
    std::unique_lock lock(module.mutex);
    const auto next = module.procs.upper_bound(module.last_checked);
    module.last_checked = next == module.procs.end() ? nullptr : next->first;
    if (next == module.procs.end() || !is_declared_failed(next->second)) return;
    ferry_endpoint* failed = next->first;
    lock.unlock();
    ferry_abandon(failed);
}

}  // namespace

void Module::report_failure(ferry_endpoint* peer, Status status) noexcept try {
    if (is_finalizing) return;
    if (!recovers_from(status)) return report(*this, peer, status, nullptr);
    const std::lock_guard lock(mutex);
    if (std::ranges::find(unreported, peer, &Loss::peer) == unreported.end())
        unreported.push_back({peer, status, std::chrono::steady_clock::now() + loss_report_delay});
} catch (const std::bad_alloc&) {
    report(*this, peer, status, proc_of(peer));
}

void Module::report_fetch_failure(ferry_endpoint* peer, Status status) noexcept {
    if (is_finalizing) return;
    if (recovers_from(status)) {
        std::fprintf(stderr,
                     "ferry: Rank %u has failed while its window was being read or locked.\n  Open "
                     "MPI's windows cannot report that, even under ULFM, so this rank ends.\n",
                     ferry_endpoint_rank(peer));
    }
    report(*this, peer, status, nullptr);
}

bool Module::recovers_from(Status status) const noexcept {
    return recovery == Recovery::ulfm && is_loss(status);
}

bool Module::ignores(Status status) const noexcept {
    return recovery == Recovery::launcher && is_loss(status);
}

void Module::on_peer_end(ferry_endpoint* peer, Status status) noexcept {
    if (status == FERRY_CLOSED || ignores(status) || is_finalizing) return;
    if (!is_loss(status) || !is_disconnected(*this, peer)) report_failure(peer, status);
}

void Module::exchange_failures() noexcept {
    report_next_loss(*this);
    abandon_next_failed_peer(*this);
}

}  // namespace ferry::openmpi
