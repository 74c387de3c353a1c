// A modex record is either refused, or decoded exactly and safe to rank routes for and to print.
#include "framework/wireup/explain/diagnosis.hpp"
#include "tests/fuzz/fuzz.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using namespace ferry;
    using namespace ferry::net;
    using namespace ferry::wireup;
    const Bytes bytes = test::Input(data, size).rest;
    const auto record = ModexRecord::decode(bytes);
    if (!record) return 0;
    test::require(std::ranges::equal(record->encode(), bytes));

    const std::vector<Nic> nics{{"eth0", 1, *Subnet::parse("10.0.0.1/8")},
                                {"eth1", 2, *Subnet::parse("fd00::1/8")}};
    const ModexRecord self{.name = {"job", 1}, .addresses = addresses_to_publish(nics)};
    const std::size_t rails = pair_rails(self, *record).size();
    for (const Route& route :
         rank_routes({{"sm", Reach::host}, {"tcp", Reach::network}}, nics, self, *record))
        test::require(!route.text().empty() && (route.rail == no_rail || route.rail < rails));
    const std::string said = describe(record->name, record->host_name, self.name).str();
    test::require(said.find_first_of("\n\x1b") == std::string::npos);
    return 0;
}
