// Applies the user's interface filters to this host's addresses.
#include <fnmatch.h>

#include <algorithm>

#include "framework/base/strings.hpp"
#include "framework/net/interfaces.hpp"

namespace ferry::net {
namespace {

bool matches(const std::string& pattern, const Nic& nic) {
    if (const auto subnet = Subnet::parse(pattern)) return subnet->contains(nic.subnet.address);
    return fnmatch(pattern.c_str(), nic.name.c_str(), 0) == 0 ||
           fnmatch(pattern.c_str(), nic.device().c_str(), 0) == 0;
}

bool is_any_selected(const std::vector<Nic>& nics) {
    return std::ranges::any_of(nics, &Nic::selected);
}

help::Text list_nics(const std::vector<Nic>& nics) {
    std::vector<help::Text> lines;
    lines.reserve(nics.size());
    for (const Nic& nic : nics) {
        lines.push_back(help::render("nic", {{"name", nic.name}, {"address", nic.subnet.text()}}));
    }
    return help::Text::join(lines, "\n");
}

/// btl_tcp_if_include or btl_tcp_if_exclude.
class InterfaceFilter {
public:
    InterfaceFilter(const mca::Parameters& parameters, std::string_view name)
        : setting_(parameters.entry(name).setting.value_or(mca::Setting(name, "", {}))),
          patterns_(split_list(setting_.value)) {}

    [[nodiscard]] bool is_set() const noexcept { return !patterns_.empty(); }
    [[nodiscard]] bool is_open_mpis() const noexcept { return setting_.scope != mca::Scope::ferry; }
    [[nodiscard]] const mca::Setting& setting() const noexcept { return setting_; }

    void keep_matches(std::vector<Nic>& nics) const {
        for (Nic& nic : nics) {
            nic.selected = std::ranges::any_of(
                patterns_, [&](const std::string& pattern) { return matches(pattern, nic); });
        }
    }

    void drop_matches(std::vector<Nic>& nics) const {
        for (Nic& nic : nics) {
            if (is_open_mpis() ? open_mpi_drops(nic, nics) : drops(nic)) nic.selected = false;
        }
    }

    void report(const std::vector<Nic>& nics, mca::Notices& notices) const {
        if (!is_any_selected(nics)) {
            // Open MPI still runs a job that needs no network, such as on a login node.
            help::Text text = help::render(
                "no-nic-selected", {{"setting", setting_.describe()}, {"nics", list_nics(nics)}});
            return notices.error_if(!is_open_mpis(), std::move(text));
        }
        std::vector<std::string> unmatched = patterns_;
        std::erase_if(unmatched, [&](const std::string& pattern) {
            return std::ranges::any_of(nics, [&](const Nic& nic) { return names(pattern, nic); });
        });
        if (unmatched.empty()) return;
        notices.warn(help::render("filter-matches-nothing", {{"patterns", listing(unmatched)},
                                                             {"setting", setting_.describe()},
                                                             {"nics", list_nics(nics)}}));
    }

private:
    // In Open MPI's exclusions, a name is a prefix.
    [[nodiscard]] bool names(const std::string& pattern, const Nic& nic) const {
        return matches(pattern, nic) || (is_open_mpis() && setting_.name.ends_with("exclude") &&
                                         nic.name.starts_with(pattern));
    }

    [[nodiscard]] bool drops(const Nic& nic) const {
        return std::ranges::any_of(patterns_,
                                   [&](const std::string& pattern) { return names(pattern, nic); });
    }

    // To Open MPI, an IPv4 subnet stands for its interface. So the IPv6
    // addresses go with the last IPv4 address, or they would carry traffic to that network.
    [[nodiscard]] bool open_mpi_drops(const Nic& nic, const std::vector<Nic>& nics) const {
        if (drops(nic)) return true;
        const auto is_sibling = [&](const Nic& other) {
            return !other.subnet.address.v6 && other.device() == nic.device();
        };
        return std::ranges::any_of(nics, is_sibling) &&
               std::ranges::all_of(
                   nics, [&](const Nic& other) { return !is_sibling(other) || drops(other); });
    }

    mca::Setting setting_;
    std::vector<std::string> patterns_;
};

}  // namespace

void select_nics(std::vector<Nic>& nics, const mca::Parameters& parameters, mca::Notices& notices,
                 bool in_open_mpi) {
    const InterfaceFilter include(parameters, "btl_tcp_if_include");
    const InterfaceFilter exclude(parameters, "btl_tcp_if_exclude");
    const bool has_both = include.is_set() && exclude.is_set();
    const auto about_both = [&](std::string_view topic) {
        return help::render(topic, {{"include", include.setting().describe()},
                                    {"exclude", exclude.setting().describe()}});
    };
    if (has_both && !include.is_open_mpis() && !exclude.is_open_mpis())
        return notices.error(about_both("include-and-exclude"));

    if (include.is_set()) {
        include.keep_matches(nics);
        include.report(nics, notices);
    }
    if (!exclude.is_set() || !is_any_selected(nics)) return;
    // An exclusion must not enable interfaces that an inclusion of lower precedence has left out.
    exclude.drop_matches(nics);
    if (has_both && exclude.setting().precedence < include.setting().precedence &&
        !is_any_selected(nics)) {
        notices.warn(about_both("include-replaced"));
        for (Nic& nic : nics) nic.selected = true;
        exclude.drop_matches(nics);
    }
    // Open MPI's exclusions list interfaces that only some hosts have, and its jobs do not warn of
    // those that match nothing.
    const mca::Scope scope = exclude.setting().scope;
    if (scope == mca::Scope::ferry || (scope == mca::Scope::open_mpi_job && !in_open_mpi))
        exclude.report(nics, notices);
}

}  // namespace ferry::net
