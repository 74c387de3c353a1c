// The command line of a Catch2 program. For the file with main(), before any other header.
#pragma once

#define CATCH_CONFIG_RUNNER
#include <ferry/ferry.h>

#include <iostream>
#include <optional>

#include "catch.hpp"

namespace ferry::suite {

/// Reads the command line. Returns the exit status if it asks for anything but a run of tests.
inline std::optional<int> parse(Catch::Session& session, const char* program, int argc,
                                char** argv) {
    static bool wants_version = false;
    session.cli(session.cli() |
                Catch::Clara::Opt(wants_version)["--version"]("print ferry's version"));
    session.configData().runOrder = {};  // As declared, so that all ranks keep in step.
    if (session.applyCommandLine(argc, argv) != 0) return 2;
    if (wants_version) std::cout << program << ' ' << ferry_version() << '\n';
    if (wants_version || session.configData().showHelp) return 0;
    const auto is_listing = [](std::string_view word) { return word.starts_with("--list-"); };
    const Catch::ConfigData& asked = session.configData();
    if (asked.listTests || asked.listTags || std::any_of(argv, argv + argc, is_listing))
        return session.run() < 0 ? 1 : 0;
    return std::nullopt;
}

}  // namespace ferry::suite
