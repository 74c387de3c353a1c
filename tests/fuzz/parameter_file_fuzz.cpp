// A parameter file gives settings or a message, and no value upsets a parameter of any type.
#include "framework/mca/open_mpi_names.hpp"
#include "framework/mca/parameter_file.hpp"
#include "framework/mca/parameters.hpp"
#include "framework/net/interfaces.hpp"
#include "tests/fuzz/fuzz.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using namespace ferry;
    using Type = Parameter::Type;
    mca::Notices notices;
    const std::string_view file(reinterpret_cast<const char*>(data), size);
    const mca::OpenMpiSettings open_mpi(
        mca::parse_parameter_file(file, "file", mca::Syntax::open_mpi, notices),
        mca::Scope::open_mpi_site);
    test::require(notices.status() == FERRY_DONE);
    auto settings = mca::parse_parameter_file(file, "file", mca::Syntax::ferry, notices);
    settings.insert(settings.end(), open_mpi.own.begin(), open_mpi.own.end());
    for (mca::Setting& setting : settings) {
        test::require(!setting.name.empty());
        if (setting.name == "+") setting.name = "btl_tcp_if_include";
        if (setting.name == "-") setting.name = "btl_tcp_if_exclude";
    }
    mca::Parameters parameters(settings);
    for (const Parameter& parameter :
         {Parameter{"b", Type::boolean, "0", ""}, Parameter{"i", Type::integer, "1", "", 1, 100},
          Parameter{"s", Type::seconds, "1", ""},
          Parameter{"c", Type::choice, "x", "", 0, 0, "x,y"},
          Parameter{"btl_tcp_if_include", Type::text, "", ""},
          Parameter{"btl_tcp_if_exclude", Type::text, "", ""}}) {
        parameters.declare(parameter, notices);
    }
    parameters.report_undeclared(notices);
    parameters.report_unsupported({"tcp"}, notices);
    test::require(parameters.integer("i") >= 1 && parameters.integer("i") <= 100);
    test::require(parameters.seconds("s").count() > 0);
    std::vector<net::Nic> nics{{"eth0", 1, *net::Subnet::parse("10.0.0.1/8")}};
    select_nics(nics, parameters, notices);
    for (const help::Text& text : notices.texts())
        test::require(text.str().find('\x1b') == std::string::npos);
    return 0;
}
