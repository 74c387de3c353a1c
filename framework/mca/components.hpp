// Loads the plugins, applies the `btl` selection and opens the components that it leaves.
// Built on the opening thread, and only read after that.
#pragma once

#include "framework/mca/parameters.hpp"
#include "framework/mca/plugins.hpp"

namespace ferry::mca {

struct Candidate {
    PluginFile file;
    int priority = 0;
    std::size_t eager_limit = 0;
    std::unique_ptr<Component> component{};  ///< Null if it is not in use,
    help::Text unused_because{};             ///< for this reason.
    bool has_idle_port = false;  ///< It has declined, though the host has an active port.

    [[nodiscard]] const std::string& name() const noexcept { return file.name; }
    [[nodiscard]] Reach reach() const noexcept { return file.plugin->reach; }
};

class Components {
public:
    /// Declares `btl`, the component path, and every plugin's parameters.
    Components(Parameters& parameters, const Machine& machine, Notices& notices);

    /// Highest priority first.
    [[nodiscard]] const std::vector<Candidate>& candidates() const noexcept { return candidates_; }
    [[nodiscard]] const std::vector<const Candidate*>& in_use() const noexcept { return in_use_; }
    [[nodiscard]] std::vector<std::string> names_in_use() const;
    /// The best component in use that has this reach, or null.
    [[nodiscard]] const Candidate* best(Reach reach) const noexcept;
    /// The best component in use that describes a fabric, or null.
    [[nodiscard]] const Candidate* with_fabric() const noexcept;

private:
    std::vector<Candidate> candidates_;
    std::vector<const Candidate*> in_use_;
};

}  // namespace ferry::mca
