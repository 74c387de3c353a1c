#include "team.hpp"

#include <cstdio>

#include "pmix_glue/libpmix.hpp"

namespace ferry::checkup {
namespace {

constexpr std::string_view job_prefix = "check-";

std::string job_of(std::uint32_t rank) {
    return std::string(job_prefix) + std::to_string(rank);
}

}  // namespace

std::vector<std::string> Team::gather_bytes(std::string mine) {
    using namespace modex;
    const Membership& membership = launcher_->membership();
    if (membership.size == 1) return {mine};
    const std::string key = "ferry.gathered." + std::to_string(gatherings_++);
    put(key, std::move(mine));
    require(libpmix().commit(), "PMIx_Commit");
    const pmix_proc_t everyone = process(membership.job, PMIX_RANK_WILDCARD);
    const bool yes = true;
    pmix_info_t collect{};
    libpmix().info_load(&collect, PMIX_COLLECT_DATA, &yes, PMIX_BOOL);
    require(libpmix().fence(&everyone, 1, &collect, 1), "PMIx_Fence");

    std::vector<std::string> all;
    for (pmix_rank_t rank = 0; rank < membership.size; ++rank) {
        const pmix_proc_t peer = process(membership.job, rank);
        pmix_value_t* value = nullptr;
        require(libpmix().get(&peer, key.c_str(), nullptr, 0, &value), "PMIx_Get");
        const OwnedValue owner(value);
        if (!owner || owner->type != PMIX_BYTE_OBJECT) require(PMIX_ERR_NOT_FOUND, "PMIx_Get");
        all.emplace_back(owner->data.bo.bytes, owner->data.bo.size);
    }
    return all;
}

Meeting::Meeting(Team& team, std::optional<Options> options) {
    if (options) open(team.rank(), std::move(*options));
    auto records = team.gather(context_ ? own_record_ : decltype(own_record_)());
    {
        const std::lock_guard lock(mutex_);
        records_ = std::move(records);
        is_verbose_ = context_ && context_->parameter("btl_base_verbose") != "0";
    }
    for (std::uint32_t rank = 0; context_ && rank < team.size(); ++rank) {
        if (is_present(rank)) context_->add_job(job_of(rank), 1);
    }
}

void Meeting::open(std::uint32_t rank, Options options) try {
    const std::string job = job_of(rank);
    const ferry_modex modex{
        .job = job.c_str(),
        .size = 1,
        .user = this,
        .publish =
            [](void* user, const void* record, std::size_t size) {
                const auto* bytes = static_cast<const std::uint8_t*>(record);
                static_cast<Meeting*>(user)->own_record_.assign(bytes, bytes + size);
                return 0;
            },
        .lookup =
            [](void* user, const char* name, std::uint32_t /*rank*/, ferry_lookup* lookup) {
                Meeting& self = *static_cast<Meeting*>(user);
                const std::lock_guard lock(self.mutex_);
                const std::size_t other = std::stoul(name + job_prefix.size());
                if (other >= self.records_.size()) return ferry_lookup_answer(lookup, nullptr, 0);
                ferry_lookup_answer(lookup, self.records_[other].data(),
                                    self.records_[other].size());
            }};
    options.modex = &modex;
    options.log = [](void* user, const char* text) { static_cast<Meeting*>(user)->hear(text); };
    options.log_user = this;
    context_.emplace(options);
} catch (const Error&) {
    // The messages say why.
}

Endpoint Meeting::endpoint(std::uint32_t rank) {
    return context().endpoint(0, job_of(rank).c_str());
}

// Without the speaker, so that what all hosts say alike is seen to be alike.
void Meeting::hear(std::string_view text) {
    const std::lock_guard lock(mutex_);
    if (is_verbose_) std::fwrite(text.data(), 1, text.size(), stderr);
    if (records_.empty()) messages_ += text.substr(text.find(": ") + 2);
}

std::string Meeting::messages() {
    const std::lock_guard lock(mutex_);
    return messages_;
}

}  // namespace ferry::checkup
