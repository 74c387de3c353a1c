// The warnings and errors of start-up. They are collected, so that a job can print each only once.
#pragma once

#include <ferry/ferry.h>

#include <vector>

#include "help_text/help.hpp"

namespace ferry::mca {

class Notices {
public:
    /// Adds a warning. The context still opens.
    void warn(help::Text text) { texts_.push_back(std::move(text)); }
    /// Adds an error that keeps the context from opening.
    void error(help::Text text, ferry_status status = FERRY_BAD_SETTING) {
        warn(std::move(text));
        if (status_ == FERRY_DONE) status_ = status;
    }
    void error_if(bool is_fatal, help::Text text) {
        is_fatal ? error(std::move(text)) : warn(std::move(text));
    }

    [[nodiscard]] const std::vector<help::Text>& texts() const noexcept { return texts_; }
    [[nodiscard]] ferry_status status() const noexcept { return status_; }

private:
    std::vector<help::Text> texts_;
    ferry_status status_ = FERRY_DONE;
};

}  // namespace ferry::mca
