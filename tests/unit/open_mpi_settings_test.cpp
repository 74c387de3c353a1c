#include "framework/mca/parameter_file.hpp"
#include "framework/mca/parameters.hpp"
#include "framework/net/interfaces.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/says.hpp"
#include "tests/support/scratch.hpp"

namespace ferry::test {
namespace {

/// What follows from an environment and one file of Open MPI's, on a host with a few networks.
struct ConfiguredHost {
    explicit ConfiguredHost(std::vector<std::string> environment, std::string_view file = "",
                            bool is_copied = false)
        : parameters(mca::gather_settings(
              {.environment = std::move(environment),
               .open_mpi_files = {.of_site = {scratch.write("site.conf", file)},
                                  .are_in_environment = is_copied}},
              notices)) {
        using Kind = Parameter::Type;
        for (const char* name : {"btl", "btl_tcp_if_include", "btl_tcp_if_exclude",
                                 "btl_openib_if_include", "btl_openib_if_exclude"})
            parameters.declare({name, Kind::text, "", ""}, notices);
        for (const char* name :
             {"btl_tcp_port_min_v4", "btl_tcp_port_range_v4", "btl_base_verbose"})
            parameters.declare({name, Kind::integer, "0", "", 0, 65535}, notices);
        parameters.declare(
            {"btl_sm_single_copy_mechanism", Kind::choice, "cma", "", 0, 0, "cma,none"}, notices);
        parameters.report_undeclared(notices);
        parameters.report_unsupported({"sm", "tcp"}, notices);

        std::vector<net::Nic> nics;
        for (const auto& [name, address] : {std::pair{"eth0", "10.1.0.1/24"},
                                            {"mgmt0", "10.2.0.1/24"},
                                            {"mgmt0", "fd02::1/64"},
                                            {"tun0", "10.8.0.1/24"},
                                            {"lo", "127.0.0.1/8"}})
            nics.push_back({name, 1, net::Subnet::parse(address).value()});
        select_nics(nics, parameters, notices, true);
        for (const net::Nic& nic : nics) {
            if (nic.selected) interfaces += (interfaces.empty() ? "" : " ") + nic.name;
        }
        said = help::Text::join(notices.texts(), "\n").str();
        CHECK(notices.status() == FERRY_DONE);
    }

    Scratch scratch;
    mca::Notices notices;
    mca::Parameters parameters;
    std::string interfaces;
    std::string said;
};

}  // namespace

TEST_CASE("ferry's and Open MPI's sources have one order") {
    const std::vector<std::string> order{
        "given",        "ferry-override", "ferry-launch", "ferry-tune", "ferry-user",
        "ferry-system", "variable",       "override",     "launch",     "tune",
        "ferrys-file",  "user",           "system"};
    for (auto strongest = order.begin(); strongest != order.end(); ++strongest) {
        const auto line = [&](const std::string& start, const std::string& source) {
            const bool is_set = std::find(strongest, order.end(), source) != order.end();
            return is_set ? std::string(start).append("=").append(source) : "";
        };
        Scratch scratch;
        const auto file = [&](const std::string& source) {
            return scratch.write(
                source, line("btl_ferry_a", "ferry-" + source) + "\n" + line("btl_a", source));
        };
        const std::vector<ferry_setting> given(*strongest == "given" ? 1 : 0, {"btl_a", "given"});
        mca::Notices notices;
        mca::Parameters parameters(mca::gather_settings(
            {given,
             {line("OMPI_MCA_btl_a", "launch"), line("OMPI_MCA_btl_ferry_a", "ferry-launch"),
              line("FERRY_MCA_btl_a", "variable")},
             {scratch.write("ferry", line("btl_a", "ferrys-file"))},
             {{file("override")}, {file("tune")}, {file("user"), file("system")}}},
            notices));
        parameters.declare({"btl_a", Parameter::Type::text, "", ""}, notices);
        CHECK(parameters.text("btl_a") == *strongest);
        CHECK(notices.texts().empty());
    }
}

TEST_CASE("a file of Open MPI's reads the same in each of its forms") {
    const std::string file = GENERATE(
        as<std::string>{}, "btl_tcp_if_include = eth0,tun0", "opal_btl_tcp_if_include=eth0,tun0\n",
        "\ufeffbtl_tcp_if_include = \"eth0,tun0\" # the VPN too\r\npml = ob1\r\n",
        "// btl_tcp_if_include = lo\nbtl_tcp_if_include = eth0,tun0\n",
        "/* was:\nbtl_tcp_if_include = lo\n# */ btl_tcp_if_include = eth0,tun0\n",
        "-x PATH -x A=\"b c\" --mca pml ob1 -mca btl_tcp_if_include 'eth0,tun0' # all\n",
        "[cluster]\nnot a setting\nplm_rsh_args = \"-x\" -q\nbtl_tcp_if_include = eth0,tun0\n",
        std::string(100'000, '#') + "\nbtl_tcp_if_include = eth0,tun0\n");
    CAPTURE(file.substr(0, 200));
    const ConfiguredHost host({}, file);
    CHECK(host.interfaces == "eth0 tun0");
    CHECK(host.said.empty());
}

TEST_CASE("a fault in a file of Open MPI's is reported and stops nothing") {
    const ConfiguredHost host({}, "btl_tcp_if_include eth0\nbtl_tcp_port_min_v4 = 8000\n");
    CHECK(says(host.said, "unreadable-line"));
    CHECK(host.parameters.integer("btl_tcp_port_min_v4") == 8000);
    CHECK(says(ConfiguredHost({}, std::string("b\0t\0l\0", 6)).said, "file-not-text"));
    CHECK(says(ConfiguredHost({}, "btl_tcp_if_exclude=" + std::string(5000, 'x')).said,
               "setting-too-long"));
}

TEST_CASE("Open MPI's values mean what they do there") {
    const auto [line, name, value] = GENERATE(table<std::string, std::string, std::string>({
        {"btl_tcp_port_min_v4 = 0x2000", "btl_tcp_port_min_v4", "8192"},
        {"btl_tcp_port_min_v4 = 8k", "btl_tcp_port_min_v4", "8192"},
        {"btl_tcp_port_min_v4 =", "btl_tcp_port_min_v4", "0"},
        {"btl_tcp_port_range_v4 = 100000 ports", "btl_tcp_port_range_v4", "65535"},
        {"btl_tcp_port_min_v6 = 7000", "btl_tcp_port_min_v4", "7000"},
        {"btl_tcp_port_min_v6 = 7000\nbtl_tcp_port_min_v4 = 7000", "btl_tcp_port_min_v4", "7000"},
        {"btl_base_verbose = debug", "btl_base_verbose", "1"},
        {"btl_base_verbose = -1", "btl_base_verbose", "0"},
        {"btl_vader_single_copy_mechanism = emulated", "btl_sm_single_copy_mechanism", "none"},
        {"smsc = ^cma", "btl_sm_single_copy_mechanism", "none"},
        {"smsc = xpmem", "btl_sm_single_copy_mechanism", "none"},
        {"smsc = ^knem", "btl_sm_single_copy_mechanism", "cma"},
        {"btl = ^uct,openib,ofi", "btl", ""},
        {"btl_ferry_components = ^openib", "btl", "^openib"},
    }));
    CAPTURE(line);
    const ConfiguredHost host({}, line);
    CHECK(host.parameters.text(name) == value);
    CHECK(host.said.empty());
}

TEST_CASE("a value that only Open MPI takes is reported, and the next source decides") {
    const ConfiguredHost host({"OMPI_MCA_btl_vader_single_copy_mechanism=knem"},
                              "btl_sm_single_copy_mechanism = none");
    CHECK(says(host.said, "value-skipped"));
    CHECK(host.parameters.text("btl_sm_single_copy_mechanism") == "none");

    const ConfiguredHost ports({}, "btl_tcp_port_min_v4 = 7000\nbtl_tcp_port_min_v6 = 9000");
    CHECK(says(ports.said, "one-port-range"));
    CHECK(ports.parameters.integer("btl_tcp_port_min_v4") == 7000);
}

TEST_CASE("the btl list of a launch line is ferry's unless it names ferry") {
    CHECK(ConfiguredHost({"OMPI_MCA_btl=^openib"}).parameters.text("btl") == "^openib");
    CHECK(ConfiguredHost({"OMPI_MCA_btl=self,ferry"}).parameters.text("btl").empty());
    // Open MPI 5's launcher copies the user's file into the environment.
    CHECK(ConfiguredHost({"OMPI_MCA_btl=^openib"}, "btl = ^openib", true)
              .parameters.text("btl")
              .empty());
    CHECK(ConfiguredHost({"OMPI_MCA_btl=^tcp"}, "btl = ^openib", true).parameters.text("btl") ==
          "^tcp");
}

TEST_CASE("beside Open MPI's BTLs ferry takes their filters, but not their list") {
    mca::Notices notices;
    const auto settings = mca::gather_settings(
        {.environment = {"OMPI_MCA_btl=self,ofi", "OMPI_MCA_btl_tcp_if_include=eth0"},
         .beside_open_mpi = true},
        notices);
    REQUIRE(settings.size() == 1);
    CHECK(settings[0].name == "btl_tcp_if_include");
}

TEST_CASE("a setting that ferry lacks is said to have no effect, with no guess at another") {
    const ConfiguredHost launched({"OMPI_MCA_btl_tcp_links=2"});
    CHECK(says(launched.said, "unsupported-setting"));
    CHECK_FALSE(says(launched.said, "did-you-mean"));
    CHECK(says(ConfiguredHost({}, "btl_vader_fbox_size = 8192").said, "unsupported-setting"));
    CHECK(says(ConfiguredHost({"OMPI_MCA_btl_openib_allow_ib=1"}).said, "unsupported-setting"));
    CHECK(ConfiguredHost({}, "btl_openib_allow_ib = 1\nbtl_base_warn_component_unused = 0")
              .said.empty());
    CHECK_THAT(ConfiguredHost({}, "btl_ferry_if_inclde = eth0").said,
               Contains("no parameter btl_ferry_if_inclde") &&
                   Contains("Did you mean btl_tcp_if_include?"));
}

TEST_CASE("Open MPI's filters select what they do there, alone and together") {
    const auto [variable, file, interfaces] =
        GENERATE(table<std::string, std::string, std::string>({
            {"", "btl_tcp_if_exclude = lo,docker0,mgmt", "eth0 tun0"},
            {"", "btl_tcp_if_exclude = 127.0.0.1/8,sppp,10.2.0.0/16", "eth0 tun0"},
            {"", "btl_tcp_if_exclude = lo,eth,mgmt,tun", ""},
            {"", "btl_tcp_if_include = 10.0.0.0/8\nbtl_tcp_if_exclude = mgmt0", "eth0 tun0"},
            {"OMPI_MCA_btl_tcp_if_include=mgmt0", "btl_tcp_if_exclude = lo,mgmt0", "mgmt0 mgmt0"},
            {"FERRY_MCA_btl_tcp_if_include=t*", "btl_tcp_if_exclude = lo,tun0", "tun0"},
            {"OMPI_MCA_btl_tcp_if_exclude=eth0", "btl_tcp_if_include = eth0,tun0", "tun0"},
            {"OMPI_MCA_btl_ferry_tcp_if_exclude=mgmt0", "btl_tcp_if_include = tun0", "tun0"},
            {"OMPI_MCA_btl_tcp_if_include=", "btl_tcp_if_include = lo", "eth0 mgmt0 mgmt0 tun0 lo"},
        }));
    CAPTURE(variable, file);
    const ConfiguredHost host({variable}, file);
    CHECK(host.interfaces == interfaces);
    CHECK(host.said.empty());
}

TEST_CASE("a filter of Open MPI's that cannot hold is reported, and the context still opens") {
    const ConfiguredHost absent({}, "btl_tcp_if_include = ib0");
    CHECK(absent.interfaces.empty());
    CHECK(says(absent.said, "no-nic-selected"));

    const ConfiguredHost opposed({"OMPI_MCA_btl_tcp_if_exclude=lo,mgmt0"},
                                 "btl_tcp_if_include = mgmt0");
    CHECK(opposed.interfaces == "eth0 tun0");
    CHECK(says(opposed.said, "include-replaced"));

    const ConfiguredHost rdma({"OMPI_MCA_btl_openib_if_exclude=mlx5_0"},
                              "btl_openib_if_include = mlx5_0");
    CHECK(rdma.parameters.text("btl_openib_if_exclude") == "mlx5_0");
    CHECK(rdma.parameters.text("btl_openib_if_include").empty());
}

TEST_CASE("within Open MPI a message respells its own names, and never what the user typed") {
    const mca::Setting typed("btl", "btl_x", help::Text::escape("set in btl_y.conf"));
    const help::Text text = help::Text::join(
        {help::render(
             "demanded-component-unusable",
             {{"name", "a"}, {"setting", typed.describe()}, {"path", "b"}, {"reason", "c"}}),
         help::Text::parameter("btl_base_report"),
         help::Text::parameter("mca_base_component_path")},
        " ");
    CHECK_THAT(text.str(help::Spelling::open_mpi),
               Contains("btl = \"btl_x\" (set in btl_y.conf)") &&
                   Contains("leave btl_ferry_components unset") &&
                   Contains(" btl_ferry_base_report btl_ferry_mca_base_component_path"));
    CHECK_THAT(text.str(), !Contains("btl_ferry"));
}

}  // namespace ferry::test
