// Hosts that are made of a few addresses, and the routes between them.
#pragma once

#include "framework/net/routes.hpp"

namespace ferry::wireup {

using namespace net;

using Kind = Nic::Kind;
using Texts = std::vector<std::string>;

inline Nic nic(const char* subnet, Kind kind = Kind::network, unsigned index = 1) {
    return {"eth" + std::to_string(index), index, Subnet::parse(subnet).value(), kind};
}

inline ModexRecord record_of(const std::vector<Nic>& nics, std::uint64_t host) {
    return {.name = {"job", 1},
            .host_name = "node",
            .host = {"boot", host},
            .key = {1, 2, 3},
            .components = {"self", "sm", "tcp"},
            .socket_name = "s",
            .port = 9,
            .addresses = addresses_to_publish(nics),
            .notices = {4, 5}};
}

inline std::vector<Route> routes(const std::vector<Nic>& ours, const std::vector<Nic>& theirs,
                                 bool same_host = false) {
    return rank_routes({{"sm", Reach::host}, {"tcp", Reach::network}}, ours, record_of(ours, 1),
                       record_of(theirs, same_host ? 1 : 2));
}

inline Texts texts(const std::vector<Route>& ranked) {
    Texts found;
    for (const Route& route : ranked) found.push_back(route.text());
    return found;
}

inline const Nic loopback = nic("127.0.0.1/8", Kind::loopback);

}  // namespace ferry::wireup
