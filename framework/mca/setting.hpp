// One setting of a parameter: what it means to ferry, and how and where it was typed.
#pragma once

#include <cstdint>
#include <string>

#include "help_text/help.hpp"

namespace ferry::mca {

/// Whom a setting was written for. Under Open MPI's own name it means what it does there, and it
/// may be older than ferry's installation.
enum class Scope : std::uint8_t {
    ferry,
    open_mpi_job,   ///< On the launch line, or in the environment.
    open_mpi_site,  ///< In a file that serves every job on every host.
};

struct Setting {
    Setting(std::string_view its_name, std::string_view its_value, help::Text its_origin)
        : name(its_name),
          value(its_value),
          origin(std::move(its_origin)),
          typed_name(its_name),
          typed_value(its_value) {}

    /// "name = value (where it was set)", as typed.
    [[nodiscard]] help::Text describe() const {
        return help::render("setting",
                            {{"name", typed_name}, {"value", typed_value}, {"origin", origin}});
    }

    std::string name;
    std::string value;
    help::Text origin;
    std::string typed_name;
    std::string typed_value;
    Scope scope = Scope::ferry;
    /// Open MPI would run the job whatever the value, so one that ferry does not allow is skipped.
    bool is_optional = false;
    unsigned precedence = 0;  ///< That of its source. The lower number wins.
};

}  // namespace ferry::mca
