// The ranks of the check, which talk through the launcher, since ferry may have no path. And the
// contexts that they open together, one after another.
#pragma once

#include <mutex>
#include <optional>

#include "facts.hpp"
#include "pmix_glue/modex.hpp"

namespace ferry::checkup {

class Team {
public:
    [[nodiscard]] std::uint32_t rank() const noexcept { return launcher_->membership().rank; }
    [[nodiscard]] std::uint32_t size() const noexcept { return launcher_->membership().size; }

    /// Every rank's value. No rank returns before all have called.
    template <typename Value>
    std::vector<Value> gather(const Value& mine) {
        std::string bytes;
        nlohmann::json::to_cbor(mine, bytes);
        std::vector<Value> all;
        for (const std::string& each : gather_bytes(std::move(bytes)))
            all.push_back(nlohmann::json::from_cbor(each).get<Value>());
        return all;
    }
    /// Every rank's values, as one list.
    template <typename Value>
    std::vector<Value> pool(const std::vector<Value>& mine) {
        std::vector<Value> all;
        for (const auto& each : gather(mine)) all.insert(all.end(), each.begin(), each.end());
        return all;
    }

private:
    /// An allgather through the launcher, with no timeout. Throws modex::Failure.
    std::vector<std::string> gather_bytes(std::string mine);

    std::unique_ptr<modex::Modex> launcher_ = modex::join_launcher();
    unsigned gatherings_ = 0;
};

/// Each rank is a job of its own to ferry, so that it opens whatever becomes of the others.
class Meeting {
public:
    /// All ranks call. Those with no options take no part.
    Meeting(Team& team, std::optional<Options> options);
    Meeting(const Meeting&) = delete;
    Meeting& operator=(const Meeting&) = delete;
    ~Meeting() = default;

    [[nodiscard]] bool is_present(std::uint32_t rank) const { return !records_.at(rank).empty(); }
    /// Only where this rank is present.
    Context& context() { return context_.value(); }
    Endpoint endpoint(std::uint32_t rank);
    /// What ferry said while it was opening.
    [[nodiscard]] std::string messages();

private:
    void open(std::uint32_t rank, Options options);
    void hear(std::string_view text);

    std::mutex mutex_;  // For the next four, which ferry's threads use too.
    std::vector<std::uint8_t> own_record_;
    std::vector<std::vector<std::uint8_t>> records_;
    std::string messages_;
    bool is_verbose_ = false;
    std::optional<Context> context_;
};

}  // namespace ferry::checkup
