#include "framework/mca/parameter_file.hpp"
#include "framework/mca/parameters.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/says.hpp"
#include "tests/support/scratch.hpp"

namespace ferry::test {
namespace {

using namespace mca;
using Pairs = std::vector<std::pair<std::string, std::string>>;
using Type = Parameter::Type;

std::string said(const Notices& notices) {
    return help::Text::join(notices.texts(), "\n").str();
}

Pairs read_text(std::string_view text, Notices& notices) {
    Scratch scratch;
    Pairs pairs;
    for (const mca::Setting& each :
         gather_settings({.files = {scratch.write("a.conf", text)}}, notices)) {
        pairs.emplace_back(each.name, each.value);
    }
    std::sort(pairs.begin(), pairs.end());
    return pairs;
}

}  // namespace

TEST_CASE("each source of settings overrides the weaker ones and is remembered") {
    Scratch scratch;
    const std::vector<ferry_setting> given{{"btl_a", "given"}};
    Notices notices;
    Parameters parameters(gather_settings(
        {given,
         {"OMPI_MCA_btl_a=mpirun", "OMPI_MCA_btl_b=mpirun", "OMPI_MCA_btl_c=mpirun",
          "OMPI_MCA_pml=ob1", "FERRY_MCA_btl_a=variable", "FERRY_MCA_btl_b=variable", "PATH=/bin"},
         {scratch.write("user", "btl_c = user\nbtl_d = user"), scratch.path() / "missing",
          scratch.write("system", "btl_d = system\n\nbtl_e = system")}},
        notices));
    for (const char* name : {"btl_a", "btl_b", "btl_c", "btl_d", "btl_e", "btl_f"}) {
        parameters.declare({name, Type::text, "usual", ""}, notices);
    }
    parameters.report_undeclared(notices);

    CHECK(said(notices).empty());
    CHECK_THAT(parameters.describe("btl_a").str(), Contains("\"given\" (set by the program"));
    CHECK_THAT(parameters.describe("btl_b").str(),
               Contains("\"variable\" (set by the variable FERRY_MCA_btl_b)"));
    CHECK_THAT(parameters.describe("btl_c").str(), Contains("\"mpirun\" (set by mpirun --mca"));
    CHECK_THAT(parameters.describe("btl_d").str(),
               Contains("\"user\"") && Contains("/user, line 2)"));
    CHECK_THAT(parameters.describe("btl_e").str(),
               Contains("\"system\"") && Contains("/system, line 3)"));
    CHECK(says(parameters.describe("btl_f").str(), "setting", "origin-default"));
    CHECK(says(parameters.describe("btl_a").str(), "origin-given"));
    CHECK(says(parameters.describe("btl_b").str(), "origin-environment"));
    CHECK(says(parameters.describe("btl_c").str(), "origin-launcher"));
    CHECK(says(parameters.describe("btl_d").str(), "origin-file"));
    CHECK(parameters.describe("btl_f").str() == "btl_f = \"usual\" (default)");
}

TEST_CASE("a parameter file reads the same however it was saved or typed") {
    const std::string text = GENERATE(
        "btl = tcp,self\nbtl_sm_priority = 5\n", "btl = tcp,self\r\nbtl_sm_priority = 5\r\n",
        "btl = tcp,self\rbtl_sm_priority = 5", "\ufeffbtl = tcp,self\nbtl_sm_priority = 5\n",
        "\ufeff# one\nbtl = tcp,self\n\ufeffbtl_sm_priority = 5\n",
        "btl = \"tcp,self\"\nbtl_sm_priority = '5'\n",
        "btl = \u201ctcp,self\u201d\nbtl_sm_priority = \" 5\"",
        "btl=tcp,self # no sm\nbtl_sm_priority = \"5\"# low\n",
        "\n\n  # a comment = 1\n\tbtl\t=\ttcp,self \n \n btl_sm_priority = 5\n\n",
        "BTL\u00a0=\u00a0tcp,self\nbtl_vader_priority = 5\n",
        "btl = tcp,self\nbtl_sm_priority = 5\nbtl = tcp,self\n# caf\xe9\n");
    CAPTURE(text);
    Notices notices;
    CHECK(read_text(text, notices) == Pairs{{"btl", "tcp,self"}, {"btl_sm_priority", "5"}});
    CHECK(said(notices).empty());
}

TEST_CASE("a hash within quotes is part of the value") {
    Notices notices;
    CHECK(read_text("a = \"x # y\" # z", notices) == Pairs{{"a", "x # y"}});
}

TEST_CASE("a line that cannot be read is reported with its file and number") {
    const std::string line = GENERATE("btl tcp", "= tcp", "btl = \"tcp", "btl = 'tcp' self",
                                      "export btl=tcp", "[ferry]");
    Notices notices;
    read_text("# first\r\n\r\n" + line + "\r\n", notices);
    CHECK(notices.status() == FERRY_BAD_SETTING);
    CHECK(says(said(notices), "unreadable-line"));
    CHECK_THAT(said(notices), Contains("a.conf, line 3) cannot be read: " + line));
}

TEST_CASE("a file that is not small plain text is refused with the cause") {
    Notices notices;
    read_text(std::string("\xff\xfe"
                          "b\0t\0l\0",
                          8),
              notices);
    read_text(std::string(largest_parameter_file + 1, '\n'), notices);
    read_text("btl = " + std::string(5000, 'x'), notices);
    read_parameter_file("/", Syntax::ferry, notices);
    CHECK(notices.status() == FERRY_BAD_SETTING);
    CHECK(says(said(notices), "file-not-text", "file-too-large", "setting-too-long",
               "file-unreadable"));
    CHECK_THAT(said(notices), Contains("UTF-16") && Contains("larger than the limit of 65536") &&
                                  Contains("longer than the limit of 4096") &&
                                  Contains("Is a directory"));
}

TEST_CASE("a setting that a later line replaces is reported") {
    Notices notices;
    CHECK(read_text("btl = tcp\nbtl = sm", notices) == Pairs{{"btl", "sm"}});
    CHECK(notices.status() == FERRY_DONE);
    CHECK(says(said(notices), "set-twice"));
    CHECK_THAT(said(notices), Contains("line 1) has no effect") && Contains("line 2)"));
}

TEST_CASE("values are checked against their types") {
    const Parameter flag{"p", Type::boolean, "0", ""};
    const Parameter count{"p", Type::integer, "1", "", -5, 100};
    const Parameter time{"p", Type::seconds, "30", ""};
    const Parameter mode{.name = "p", .type = Type::choice, .default_value = "a", .choices = "a,b"};
    const auto parse = [](const Parameter& parameter, const char* value) {
        Notices notices;
        Parameters parameters({mca::Setting{"p", value, {}}});
        parameters.declare(parameter, notices);
        return notices.status() == FERRY_DONE ? std::to_string(parameters.seconds("p").count())
                                              : said(notices);
    };
    for (const char* value : {"1", "TRUE", "Yes", "on"}) CHECK(parse(flag, value) == "1.000000");
    for (const char* value : {"0", "False", "no", "OFF"}) CHECK(parse(flag, value) == "0.000000");
    CHECK(parse(count, "-5") == "-5.000000");
    CHECK(parse(count, "+010") == "10.000000");
    CHECK(parse(time, "0.5") == "0.500000");
    CHECK(parse(time, "45 s") == "45.000000");
    CHECK(parse(mode, "B") == "0.000000");
    CHECK(parse(count, "0x10") == "16.000000");

    for (const char* value : {"2", "", "maybe"})
        CHECK_THAT(parse(flag, value), Contains("takes 0 or 1"));
    for (const char* value : {"101", "-6", "1.5", "1,000", "0x1g", "", "99999999999999999999"}) {
        CHECK_THAT(parse(count, value), Contains("a whole number from -5 to 100"));
    }
    for (const char* value : {"0", "-1", "nan", "inf", "1,5", "5ms", "1e99"}) {
        CHECK_THAT(parse(time, value), Contains("a number of seconds"));
    }
    CHECK(says(parse(flag, "2"), "bad-value", "allowed-boolean"));
    CHECK(says(parse(count, ""), "bad-value", "allowed-integer"));
    CHECK(says(parse(time, "0"), "bad-value", "allowed-seconds"));
    CHECK(says(parse(mode, "c"), "bad-value", "allowed-choice"));
    CHECK_THAT(parse(mode, "c"), Contains("one of a, b"));
}

TEST_CASE("a misspelt name is reported with the nearest one if any is near") {
    Notices notices;
    Parameters parameters({{"btl_tcp_if_inclde", "", {}}, {"zebra", "", {}}});
    for (const char* name : {"btl_tcp_if_exclude", "btl_tcp_if_include"}) {
        parameters.declare({name, Type::text, "", ""}, notices);
    }
    parameters.report_undeclared(notices);
    REQUIRE(notices.texts().size() == 2);
    CHECK(says(notices.texts()[0].str(), "unknown-parameter", "did-you-mean"));
    CHECK_THAT(notices.texts()[0].str(), Contains("Did you mean btl_tcp_if_include?"));
    CHECK_THAT(notices.texts()[1].str(), Catch::Matchers::EndsWith("so it has no effect."));
    CHECK(notices.status() == FERRY_DONE);
}

TEST_CASE("text from outside stays text in a message") {
    CHECK(help::render("on-host", {{"host", "{host}%s\x1b[2J\nferry: ok"}}).str() ==
          "on {host}%s\\x1b[2J\\x0aferry: ok");
    CHECK(help::Text::escape(std::string(100'000, 'x')).str().size() < 500);
}

}  // namespace ferry::test
