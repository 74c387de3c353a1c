// The context's modex, PMIx's or the host's own, behind a thread that absorbs any blocking in it.
#pragma once

#include "framework/base/log.hpp"
#include "framework/net/record.hpp"
#include "pmix_glue/modex.hpp"

namespace ferry::wireup {

class ModexClient {
public:
    /// Joins the job. Throws ferry::Error, having logged why.
    ModexClient(const ferry_options& options, Log& log);

    [[nodiscard]] const modex::Membership& membership() const noexcept {
        return modex_->membership();
    }
    [[nodiscard]] Name self() const { return {membership().job, membership().rank}; }

    /// Prints those of the notices that no other rank is known to have printed, and publishes.
    void publish(net::Record record, const mca::Notices& notices);
    using Fetched = std::optional<net::Record>;
    /// Waits for the records, so not on the progress thread.
    std::vector<Fetched> fetch(const std::vector<Name>& names, Time deadline);
    /// Any thread; never blocks.
    void look_up(const Name& name, modex::Modex::Answer answer);
    /// Any thread; never blocks. `joined` gets the job's size, if the host has joined with it.
    void inquire_about(const std::string& job, std::function<void(std::uint32_t)> joined);

private:
    void ask(std::function<void()> question);

    Log& log_;
    bool host_commits_;
    std::unique_ptr<modex::Modex> modex_;
    progress::TaskThread asker_{"ferry-modex"};
};

/// The body of ferry_lookup_answer.
void answer_lookup(ferry_lookup* lookup, Bytes record);

}  // namespace ferry::wireup
