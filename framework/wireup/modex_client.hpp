// Publishes and looks up records through the modex, which is PMIx or the runtime's own.
// Lookups run on a thread of their own, since the modex may block.
#pragma once

#include "framework/base/host_flag.hpp"
#include "framework/base/log.hpp"
#include "framework/net/contact_address.hpp"
#include "pmix_glue/modex.hpp"

namespace ferry::wireup {

class ModexClient {
public:
    /// Joins the job, unless the context has an `address` of its own. Throws ferry::Error, having
    /// logged why.
    ModexClient(const ferry_options& options, const std::optional<net::ContactAddress>& address,
                Log& log);

    [[nodiscard]] const modex::Membership& membership() const noexcept {
        return modex_->membership();
    }
    [[nodiscard]] Name self() const { return {membership().job, membership().rank}; }

    /// Prints those of the notices that no other rank is known to have printed, and publishes.
    void publish(net::ModexRecord record, const mca::Notices& notices);
    using Fetched = std::optional<net::ModexRecord>;
    /// Blocks until the records arrive or the deadline passes. Not for the progress thread.
    std::vector<Fetched> fetch(const std::vector<Name>& names, Time deadline);
    /// Any thread; never blocks.
    void look_up(const Name& name, modex::Modex::Answer answer);
    /// Any thread; never blocks. `joined` gets the job's size, if the runtime has joined with it.
    void inquire_about(const std::string& job, std::function<void(std::uint32_t)> joined);

private:
    void print_once_per_host(const mca::Notices& notices);

    Log& log_;
    bool has_modex_;
    std::vector<HostFlag> printed_;  // Without a modex, these tell others what this rank has said.
    bool runtime_commits_;
    std::unique_ptr<modex::Modex> modex_;
    ThreadPool lookup_thread_{"ferry-modex", 1};
};

/// The body of ferry_lookup_answer.
void answer_lookup(ferry_lookup* lookup, Bytes record);

}  // namespace ferry::wireup
