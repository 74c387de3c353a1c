// Callers that were compiled with an older or a newer ferry.h.
#include <ferry/ferry.hpp>

#include <array>

#include "tests/support/catch.hpp"
#include "tests/support/scratch.hpp"

namespace ferry::test {
namespace {

// The struct as a later version would have it.
template <typename Struct>
struct Grown {
    Struct known{};
    std::uint64_t added = 0;
};

int publish_nothing(void* /*user*/, const void* /*record*/, std::size_t /*size*/) {
    return 0;
}
void find_nothing(void* /*user*/, const char* /*job*/, std::uint32_t /*rank*/,
                  ferry_lookup* asked) {
    ferry_lookup_answer(asked, nullptr, 0);
}

}  // namespace

TEST_CASE("a caller of version 0.1 has its structs read and written at their first sizes") {
    // Its structs by their words, each followed by one that is not its own.
    constexpr std::uintptr_t beyond = 0xbad;
    const auto word = [](auto pointer) { return reinterpret_cast<std::uintptr_t>(pointer); };
    const std::array<std::uintptr_t, 7> settings{
        word("btl"), word("self"), 0, word("btl_base_connect_timeout"), word("7"), 0, beyond};
    const std::array<std::uintptr_t, 7> modex{
        word("old"),           std::uintptr_t{1} << 32, 1,     0,
        word(publish_nothing), word(find_nothing),      beyond};
    const std::array<std::uintptr_t, 8> options{
        56, 0, word(settings.data()), 2, word(modex.data()), 0, 0, beyond};
    ferry_context* context = nullptr;
    REQUIRE((ferry_open)(reinterpret_cast<const ferry_options*>(options.data()), &context) ==
            FERRY_DONE);
    CHECK(ferry_job(context) == std::string("old"));
    CHECK(ferry_parameter(context, "btl_base_connect_timeout") == std::string("7"));

    ferry_endpoint* self = nullptr;
    REQUIRE(ferry_get_endpoint(context, nullptr, 0, &self) == FERRY_DONE);
    REQUIRE(ferry_send(self, 0, "abc", 3, nullptr, 0, nullptr) == FERRY_DONE);
    std::array<std::uintptr_t, 14> counters{};
    counters.back() = beyond;
    (ferry_endpoint_counters)(self, reinterpret_cast<ferry_counters*>(counters.data()));
    CHECK(counters[4] == 3);
    CHECK(counters.back() == beyond);
    CHECK(ferry_close(context) == FERRY_DONE);

    int hosts = 0;
    void (*count)(void*, const char*, const char*) = [](void* user, const char*, const char*) {
        ++*static_cast<int*>(user);
    };
    const std::array<std::uintptr_t, 7> inspector{word(&hosts), word(count), 0, 0, 0, 0, beyond};
    CHECK((ferry_inspect)(reinterpret_cast<const ferry_options*>(options.data()),
                          reinterpret_cast<const ferry_inspector*>(inspector.data())) ==
          FERRY_DONE);
    CHECK(hosts == 1);
}

TEST_CASE("a host can say where its Open MPI keeps the system's parameter files") {
    Scratch scratch;
    scratch.write("openmpi-mca-params.conf", "btl_tcp_port_range_v4 = 77\n");
    const ferry_modex modex{"job", 0, 1, 1, nullptr, publish_nothing, find_nothing};
    const Context context(Options{.settings = {{"btl", "self"}},
                                  .modex = &modex,
                                  .open_mpi_sysconfdir = scratch.path().c_str()});
    CHECK(context.parameter("btl_tcp_port_range_v4") == "77");
}

TEST_CASE("a caller of a later version is served unless it sets a member that ferry lacks") {
    std::array<Grown<ferry_setting>, 2> settings{
        {{{"btl", "self"}}, {{"btl_base_connect_timeout", "7"}}}};
    Grown<ferry_modex> modex{{"new", 0, 1, 1, nullptr, publish_nothing, find_nothing}};
    Grown<ferry_options> options{{sizeof options, 0, &settings[0].known, 2, &modex.known}};
    Grown<ferry_inspector> inspector;
    ferry_context* context = nullptr;
    const auto open = [&] {
        return ferry_open_sized(&options.known, &context, sizeof settings[0], sizeof modex);
    };
    const auto inspect = [&] {
        return ferry_inspect_sized(&options.known, &inspector.known, sizeof settings[0],
                                   sizeof modex, sizeof inspector);
    };
    for (std::uint64_t* added : {&options.added, &settings[1].added, &modex.added}) {
        *added = 1;
        CHECK(open() == FERRY_INVALID);
        *added = 0;
    }
    CHECK(inspect() == FERRY_DONE);
    inspector.added = 1;
    CHECK(inspect() == FERRY_INVALID);

    REQUIRE(open() == FERRY_DONE);
    CHECK(ferry_parameter(context, "btl_base_connect_timeout") == std::string("7"));
    ferry_endpoint* self = nullptr;
    REQUIRE(ferry_get_endpoint(context, nullptr, 0, &self) == FERRY_DONE);
    Grown<ferry_counters> counters{.added = 1};
    ferry_endpoint_counters_sized(self, &counters.known, sizeof counters);
    CHECK(counters.known.component == std::string("self"));
    CHECK(counters.added == 0);
    CHECK(ferry_close(context) == FERRY_DONE);
}

}  // namespace ferry::test
