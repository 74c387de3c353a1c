#include "command_line.hpp"

#include <CLI/CLI.hpp>

#include <iostream>

namespace ferry::tools {

struct CommandLine::Parser : CLI::App {
    using App::App;
};

CommandLine::CommandLine(const std::string& program, const std::string& description)
    : parser_(std::make_unique<Parser>(description, program)) {
    parser_->set_version_flag("--version", program + " " + ferry_version());
}

CommandLine::~CommandLine() = default;

void CommandLine::flag(const std::string& name, bool& value, const std::string& help) {
    parser_->add_flag(name, value, help);
}

void CommandLine::number(const std::string& name, int& value, int least, int most,
                         const std::string& help) {
    parser_->add_option(name, value, help)->check(CLI::Range(least, most))->capture_default_str();
}

void CommandLine::choice(const std::string& name, std::string& value,
                         const std::vector<std::string>& allowed, const std::string& help) {
    parser_->add_option(name, value, help)->check(CLI::IsMember(allowed))->capture_default_str();
}

void CommandLine::words(const std::string& name, std::vector<std::string>& values,
                        const std::vector<std::string>& allowed, const std::string& help) {
    parser_->add_option(name, values, help)->check(CLI::IsMember(allowed))->required();
}

void CommandLine::paths(const std::string& name, std::vector<std::string>& values,
                        const std::string& help) {
    parser_->add_option(name, values, help)->required();
}

int CommandLine::run(int argc, char** argv, const std::function<int(const Options&)>& program) {
    std::vector<std::pair<std::string, std::string>> settings;
    parser_->add_option("--mca", settings, "Set a parameter; ferry-info lists them")
        ->type_name("NAME VALUE")
        ->allow_extra_args(false);
    return run(argc, argv, [&] {
        Options options;
        for (const auto& [name, value] : settings) options.settings.push_back({name, value});
        return program(options);
    });
}

int CommandLine::run(int argc, char** argv, const std::function<int()>& program) try {
    parser_->parse(argc, argv);
    return program();
} catch (const CLI::ParseError& error) {
    return parser_->exit(error) == 0 ? 0 : 2;
} catch (const Error& error) {
    // Ferry has explained every other error, and only once for the whole job.
    if (error.status() == FERRY_CLOSED || error.status() == FERRY_INVALID) {
        std::cerr << parser_->get_name() + ": " + error.what() + "\n";
    }
    return 1;
} catch (const std::exception& error) {
    std::cerr << parser_->get_name() + ": " + error.what() + "\n";
    return 1;
}

}  // namespace ferry::tools
