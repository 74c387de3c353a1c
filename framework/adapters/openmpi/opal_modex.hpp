// The modex through Open MPI 4.1's own pmix framework. That may be a bundled PMIx with renamed
// symbols, or Slurm's PMI-2, so ferry cannot be a client of the launcher beside it. Open MPI 5 has
// a real libpmix, which ferry shares.
#pragma once

#include <atomic>
#include <ferry/ferry.hpp>

#include "opal.hpp"

namespace ferry::openmpi {

class OpalModex {
public:
    /// Throws std::runtime_error.
    OpalModex();
    OpalModex(const OpalModex&) = delete;
    OpalModex& operator=(const OpalModex&) = delete;
    ~OpalModex() = default;

    [[nodiscard]] const ferry_modex& callbacks() const noexcept { return callbacks_; }

    /// On MPI's thread, once Open MPI has exchanged what the ranks have published.
    void after_fence();

private:
    /// On ferry's thread.
    void look_up(const opal_process_name_t& name, ferry_lookup* lookup) const noexcept;

    const std::string job_;
    const bool is_asynchronous_;
    ferry_modex callbacks_{};
    /// By rank, if the launcher's client has only a blocking get.
    std::vector<std::string> records_;
    std::atomic<bool> has_records_ = false;  // Its release pairs with the acquire in look_up().
};

}  // namespace ferry::openmpi
