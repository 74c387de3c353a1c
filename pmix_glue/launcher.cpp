// Tells from the environment what started this process. PMIx cannot: to it, a launcher that does
// not speak PMIx looks the same as none.
#include <cstdlib>

#include "pmix_glue/libpmix.hpp"
#include "pmix_glue/modex.hpp"
#include "pmix_glue/pmix_modex.hpp"

namespace ferry::modex {
namespace {

class Alone final : public Modex {
public:
    [[nodiscard]] const Membership& membership() const noexcept override { return membership_; }
    void publish(Record /*record*/) override {}
    void look_up(const std::string& /*job*/, std::uint32_t /*rank*/, Answer answer) override {
        answer({});
    }

private:
    Membership membership_{.job = "alone"};
};

std::uint32_t number_in(const char* variable) {
    const char* text = std::getenv(variable);
    return text == nullptr ? 0 : static_cast<std::uint32_t>(std::strtoul(text, nullptr, 10));
}

}  // namespace

std::optional<ForeignLaunch> foreign_launch() {
    if (launched_with_pmix()) return std::nullopt;
    // Not SLURM_NTASKS: a batch script has that too, and may well run one process by itself.
    if (const std::uint32_t size = number_in("SLURM_STEP_NUM_TASKS");
        size > 1 && std::getenv("MPI_LOCALNRANKS") == nullptr) {
        return ForeignLaunch{ForeignLaunch::Launcher::slurm, size, number_in("SLURM_PROCID") == 0};
    }
    if (const std::uint32_t size = number_in("PMI_SIZE"); size > 1) {
        return ForeignLaunch{ForeignLaunch::Launcher::other, size, number_in("PMI_RANK") == 0};
    }
    return std::nullopt;
}

// A runtime that has started alone can start a server later, in order to spawn.
std::unique_ptr<Modex> join_launcher(bool in_runtime) {
    if (launched_with_pmix() || (in_runtime && is_pmix_initialized())) return join_pmix(in_runtime);
    return std::make_unique<Alone>();
}

}  // namespace ferry::modex
