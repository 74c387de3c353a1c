// What the programs' command lines share: --help, --version, and --mca NAME VALUE.
#pragma once

#include <ferry/ferry.hpp>

#include <functional>

namespace ferry::tools {

class CommandLine {
public:
    CommandLine(const std::string& program, const std::string& description);
    CommandLine(const CommandLine&) = delete;
    CommandLine& operator=(const CommandLine&) = delete;
    ~CommandLine();

    void flag(const std::string& name, bool& value, const std::string& help);
    void number(const std::string& name, int& value, int least, int most, const std::string& help);
    /// One word from `allowed`.
    void choice(const std::string& name, std::string& value,
                const std::vector<std::string>& allowed, const std::string& help);
    /// One or more words from `allowed`.
    void words(const std::string& name, std::vector<std::string>& values,
               const std::vector<std::string>& allowed, const std::string& help);

    /// One or more.
    void paths(const std::string& name, std::vector<std::string>& values, const std::string& help);

    /// Parses the arguments and runs `program`. Returns the exit status.
    int run(int argc, char** argv, const std::function<int()>& program);
    /// The same for a program that opens ferry, and so takes --mca.
    int run(int argc, char** argv, const std::function<int(const Options&)>& program);

private:
    struct Parser;
    std::unique_ptr<Parser> parser_;
};

}  // namespace ferry::tools
