#include "framework/api/counter_report.hpp"

#include <algorithm>

#include "framework/wireup/explain/diagnosis.hpp"

namespace ferry::api {
namespace {

// A fault of the network may touch every peer, and a few of them are enough to show it.
constexpr std::size_t max_peers_with_faults = 3;

std::uint64_t faults_of(const worker::Endpoint* peer) noexcept {
    return peer->counters().retries + peer->counters().resumes + peer->counters().refused;
}

const char* component_of(const ferry_counters& counted) noexcept {
    return *counted.component == '\0' ? "-" : counted.component;
}

help::Text text_of(const ferry_counters& counted) {
    return help::render("report-counters", {{"messages_sent", counted.messages_sent},
                                            {"bytes_sent", counted.bytes_sent},
                                            {"messages_received", counted.messages_received},
                                            {"bytes_received", counted.bytes_received},
                                            {"operations", counted.operations},
                                            {"operation_bytes", counted.operation_bytes},
                                            {"retries", counted.retries},
                                            {"resumes", counted.resumes},
                                            {"refused", counted.refused},
                                            {"extra_links", counted.extra_links},
                                            {"striped_bytes", counted.striped_bytes}});
}

ferry_counters sum_of(const std::vector<const worker::Endpoint*>& peers) noexcept {
    using Counters = ferry_counters;
    ferry_counters sum{};
    for (const auto field :
         {&Counters::messages_sent, &Counters::bytes_sent, &Counters::messages_received,
          &Counters::bytes_received, &Counters::operations, &Counters::operation_bytes,
          &Counters::retries, &Counters::resumes, &Counters::refused, &Counters::extra_links,
          &Counters::striped_bytes}) {
        for (const worker::Endpoint* peer : peers) sum.*field += peer->counters().*field;
    }
    return sum;
}

// Such as sm:127,tcp:872.
std::string peers_by_component(const std::vector<const worker::Endpoint*>& peers) {
    std::map<std::string, std::size_t> counts;
    for (const worker::Endpoint* peer : peers) ++counts[component_of(peer->counters())];
    std::string text;
    for (const auto& [component, count] : counts)
        text += (text.empty() ? "" : ",") + component + ":" + std::to_string(count);
    return text.empty() ? "0" : text;
}

}  // namespace

help::Text counter_report(const worker::Worker& worker, std::uint64_t strangers,
                          std::size_t max_peers) {
    std::vector<const worker::Endpoint*> peers;
    worker.for_each_endpoint([&](const worker::Endpoint& peer) {
        if (*peer.counters().component != '\0' || faults_of(&peer) > 0) peers.push_back(&peer);
    });
    const std::string by_component = peers_by_component(peers);
    const help::Text sums = text_of(sum_of(peers));
    if (peers.size() > max_peers) {
        std::ranges::stable_sort(peers, std::greater(), faults_of);
        std::erase_if(peers, [](const worker::Endpoint* peer) { return faults_of(peer) == 0; });
        peers.resize(std::min({peers.size(), max_peers, max_peers_with_faults}));
    }
    std::vector<help::Text> lines;
    lines.reserve(peers.size());
    for (const worker::Endpoint* peer : peers) {
        lines.push_back(help::render("report-peer",
                                     {{"peer", wireup::describe(peer->name(), "", worker.name())},
                                      {"component", component_of(peer->counters())},
                                      {"counters", text_of(peer->counters())}}));
    }
    return help::render("report", {{"strangers", strangers},
                                   {"by_component", by_component},
                                   {"sums", sums},
                                   {"peers", help::Text::join(lines, "\n")}});
}

}  // namespace ferry::api
