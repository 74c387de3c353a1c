// The job's out-of-band exchange: each rank publishes one record, and fetches others' on demand.
#pragma once

#include <ferry/component.hpp>

namespace ferry::modex {

struct Membership {
    std::string job;
    std::uint32_t rank = 0;
    std::uint32_t size = 1;
    std::uint32_t local_size = 1;
    std::string topology{};  ///< This host in hwloc's XML, if the launcher offers it.
};

class Failure : public std::runtime_error {
public:
    using runtime_error::runtime_error;
};

class Modex : public Interface {
public:
    /// Takes the record, or an empty one for "not there yet". It runs at most once, on any thread,
    /// perhaps after the modex is gone.
    using Answer = std::function<void(Bytes)>;

    [[nodiscard]] const Membership& membership() const noexcept { return membership_; }
    /// Once, on the opening thread. Throws Failure.
    virtual void publish(Bytes record) = 0;
    /// Commits what has been published, where that is a separate step. Throws Failure.
    virtual void commit() {}
    /// Does not wait for the record, but may wait for a lock that the launcher holds.
    virtual void look_up(const std::string& job, std::uint32_t rank, Answer answer) = 0;
    /// The size of another job that this process has been connected with, or else 0. It uses only
    /// local data.
    virtual std::uint32_t size_if_joined(const std::string& /*job*/) { return 0; }

protected:
    Membership membership_;
};

/// One of several processes started by a launcher that offers no PMIx.
struct ForeignLaunch {
    enum class Launcher { slurm, other };

    Launcher launcher;
    std::uint32_t size;
    bool first;  ///< Whether this is the launcher's process 0.
};
std::optional<ForeignLaunch> foreign_launch();

/// The launcher's PMIx or, with no launcher, a job of one. `in_runtime` says that the host is a
/// client of the launcher too. Throws Failure.
std::unique_ptr<Modex> join_launcher(bool in_runtime = false);

/// For a host that has its own modex: `Membership::topology`, if the host's PMIx can be asked.
std::string topology_from_runtime();

}  // namespace ferry::modex
