// The messages for failures that a real network produces only rarely, or only by chance.
#include "framework/wireup/explain/diagnosis.hpp"

#include "framework/api/configuration.hpp"
#include "tests/support/bare_worker.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/says.hpp"

namespace ferry::test {
namespace {

struct Dialed {
    Dialed() { peer.record = net::ModexRecord{.name = peer.name, .components = {"tcp"}}; }

    std::string ends_by(wireup::Peer::Ending ending) {
        peer.ending = ending;
        return diagnose(peer, settings, {}, {}).str();
    }
    std::string fails_with(const wireup::Outcome& outcome) {
        const net::Route route{.transport = settings.transports[0]};
        peer.dialer.emplace(std::vector{route, route}, settings.timeouts, peer.history, Time(), 1);
        peer.dialer->failed(0, outcome, {});
        return ends_by(wireup::Peer::Ending::no_link);
    }
    std::string is_refused(wireup::RejectReason refusal) {
        return fails_with(wireup::Outcome::of(refusal));
    }

    wireup::CmSettings settings{.transports = {{"tcp", Reach::network}}, .timeouts = {30s}};
    wireup::Peer peer{.name = {"job", 1}};
};

}  // namespace

TEST_CASE("each way of failing to reach a peer has its message and its advice") {
    using wireup::RejectReason;
    using Why = wireup::Outcome::Cause;
    Dialed dialed;
    CHECK(says(dialed.ends_by(wireup::Peer::Ending::given_up), "given-up-by-peer"));
    CHECK(says(dialed.ends_by(wireup::Peer::Ending::no_route), "no-usable-address", "none"));
    CHECK(says(dialed.fails_with({Why::no_answer}), "advice-network", "outcome-untried"));
    CHECK(says(dialed.fails_with({Why::silent}), "advice-silent"));
    CHECK(says(dialed.fails_with({Why::hung_up}), "advice-reset"));
    CHECK(says(dialed.is_refused(RejectReason::unusable), "refused-unusable", "advice-unusable"));
    CHECK(says(dialed.is_refused(RejectReason::component), "refused-component"));
    CHECK(says(dialed.is_refused(RejectReason::superfluous), "refused-superfluous"));
    CHECK(says(dialed.is_refused(RejectReason::busy), "refused-busy"));
    CHECK(says(dialed.is_refused(RejectReason::closed), "refused-ended"));
}

TEST_CASE("a message about hundreds of silent addresses stays short") {
    Dialed dialed;
    const std::vector routes(300, net::Route{.transport = dialed.settings.transports[0]});
    dialed.peer.dialer.emplace(routes, dialed.settings.timeouts, dialed.peer.history, Time(), 1);
    for (std::size_t i = 0; i < routes.size(); ++i)
        dialed.peer.dialer->failed(i, {wireup::Outcome::Cause::no_answer}, {});
    const std::string message = dialed.ends_by(wireup::Peer::Ending::no_link);
    CHECK(says(message, "more-attempts"));
    CHECK(std::ranges::count(message, '\n') < 25);
}

TEST_CASE("a peer that cannot be dialed or has no working port is said to be awaited for that") {
    Dialed dialed;
    dialed.peer.dialer.emplace(std::vector<net::Route>(), dialed.settings.timeouts,
                               dialed.peer.history, Time(), 1);
    CHECK(says(describe_wait(dialed.peer, dialed.settings).str(), "awaited-dial"));
    dialed.is_refused(wireup::RejectReason::unusable);
    CHECK(says(describe_wait(dialed.peer, dialed.settings).str(), "awaited-port"));
}

TEST_CASE("a component that has kept failing is said to have been passed over for that") {
    const std::string plugins =
        std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../ferry";
    const ferry_setting path{"mca_base_component_path", plugins.c_str()};
    const Machine machine;
    const api::Configuration configuration({.settings = &path, .setting_count = 1}, machine);
    Dialed dialed;
    dialed.peer.transport = dialed.peer.disabled = dialed.settings.transports.data();
    const help::Text choice =
        explain_choice(dialed.peer, {}, {}, dialed.settings, configuration.components);
    CHECK(says(choice.str(), "passed-disabled", "passed-unshared", "this-host"));
}

TEST_CASE("a peer is ended with the reason when its link cannot be made or talks nonsense") {
    BareWorker bare(0);
    std::string why;
    bare.worker().dispatcher().set_end_handler(
        [](void* user, ferry_endpoint*, Status, const char* text) {
            *static_cast<std::string*>(user) = text;
        },
        &why);
    if (GENERATE(false, true)) {
        bare.worker().post({bare.peer().name(), wireup::CmEvent::Linked{Link(), "tcp", {}}});
        bare.run_pass();
        CHECK(says(why, "out-of-memory"));
    } else {
        Pipe in{std::vector(64, std::byte{0xff})};
        Pipe out;
        bare.link(in, out);
        for (int pass = 0; pass < 10 && why.empty(); ++pass) bare.run_pass();
        CHECK(says(why, "channel-failed"));
    }
}

}  // namespace ferry::test
