// Joins declared parameters with what has been set, and checks each value against its type.
// Filled on the opening thread, and only read after that.
#pragma once

#include <ferry/component.hpp>

#include <map>
#include <optional>

#include "framework/base/strings.hpp"
#include "framework/mca/sources.hpp"

namespace ferry::mca {

class Parameters final : public Values {
public:
    struct Entry {
        std::string default_value;
        std::string help;
        help::Text allowed;
        std::string value;  ///< The default, if what was set is not allowed.
        double number = 0;  ///< The value of a boolean, an integer or a time.
        help::Text origin;
        std::optional<Setting> setting{};  ///< Nothing for a default.
    };

    using Entries = std::map<std::string, Entry, std::less<>>;

    explicit Parameters(std::vector<Setting> settings) : undeclared_(std::move(settings)) {}

    void declare(const Parameter& parameter, Notices& notices);
    /// Call once all are declared. Reports settings of unknown parameters, except Open MPI's own.
    void report_undeclared(Notices& notices) const;
    /// Reports Open MPI's settings that ferry lacks. One in a site's file matters only if its
    /// component is in use.
    void report_unsupported(const std::vector<std::string>& components, Notices& notices) const;

    [[nodiscard]] bool boolean(std::string_view name) const override {
        return entry(name).number != 0;
    }
    [[nodiscard]] std::int64_t integer(std::string_view name) const override {
        return static_cast<std::int64_t>(entry(name).number);
    }
    [[nodiscard]] std::chrono::duration<double> seconds(std::string_view name) const override {
        return std::chrono::duration<double>(entry(name).number);
    }
    [[nodiscard]] std::string_view text(std::string_view name) const override {
        return entry(name).value;
    }
    [[nodiscard]] std::vector<std::string> list(std::string_view name) const override {
        return split_list(text(name));
    }
    /// "name = value (where it was set)", for messages.
    [[nodiscard]] help::Text describe(std::string_view name) const;

    [[nodiscard]] const Entries& entries() const noexcept { return entries_; }
    [[nodiscard]] const Entry& entry(std::string_view name) const;

private:
    /// The parameter of which `name` is probably a misspelling, or null.
    [[nodiscard]] const std::string* meant_by(std::string_view name) const;

    std::vector<Setting> undeclared_;
    Entries entries_;
};

}  // namespace ferry::mca
