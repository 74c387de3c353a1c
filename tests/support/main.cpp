#include <cerrno>

#include "tools/suite/runner.hpp"

int main(int argc, char** argv) {
    Catch::Session session;
    const auto status = ferry::suite::parse(session, program_invocation_short_name, argc, argv);
    return status ? *status : session.run();
}
