// What ferry-check has seen. Every rank holds all of it, and hosts are known by their place in it.
#pragma once

#include <algorithm>
#include <ferry/ferry.hpp>
#include <nlohmann/json.hpp>

namespace ferry::checkup {

/// A selected address.
struct Nic {
    std::string name;
    std::string device;
    std::string address;
    std::string kind;
    unsigned mtu = 0;
};

struct Transport {
    [[nodiscard]] bool leaves_host() const { return kind == "sockets" || kind == "fabric"; }

    std::string name;
    std::string kind;  ///< As in ferry_component_info.
    std::string unused_because;
};

struct Host {
    [[nodiscard]] bool uses(const std::string& component) const {
        return std::ranges::any_of(components, [&](const Transport& each) {
            return each.name == component && each.unused_because.empty();
        });
    }
    /// One with no name, if the host has no such address.
    [[nodiscard]] Nic nic_with(const std::string& address) const {
        const auto found = std::ranges::find(nics, address, &Nic::address);
        return found == nics.end() ? Nic{} : *found;
    }

    std::string name;
    std::string identity;
    std::vector<Nic> nics;
    std::vector<Transport> components;
    std::uint64_t cores = 0;
    std::uint64_t descriptor_limit = 0;
    bool can_lock_memory = false;
    int ptrace_scope = 0;

    std::vector<std::uint32_t> ranks;  ///< The first speaks for the host.
    bool has_opened = true;
    std::string messages;  ///< What ferry said on opening.
};

/// A ferry_path from one host to another.
struct Path {
    static constexpr const char* routed = "routed";

    [[nodiscard]] bool works() const { return state <= FERRY_PATH_NARROW; }

    std::size_t from = 0;
    std::size_t to = 0;
    std::string address;
    unsigned port = 0;
    std::string network;  ///< The shared subnet, or `routed`.
    std::string source;
    ferry_path_state state = FERRY_PATH_UNTRIED;
    std::string detail;
};

/// Traffic over one component, from one host to another or between two ranks of one.
struct Link {
    static constexpr std::size_t no_host = SIZE_MAX;

    std::size_t from = 0;
    std::size_t to = 0;
    std::string component;
    std::string network;  ///< These two are empty unless it was kept to one path.
    std::string address;
    bool works = false;
    double latency = 0;  ///< In microseconds. These two are 0 if they could not be measured.
    double gigabits = 0;
    std::string detail;              ///< Why it failed, or its limitation.
    std::size_t unopened = no_host;  ///< Where ferry could not open for it.
};

struct Facts {
    std::vector<Host> hosts;
    std::vector<Path> paths;
    std::vector<Link> links;
    bool is_surveyed = false;
    std::string unfinished;  ///< Why the check was cut short, if it was.
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Nic, name, device, address, kind, mtu)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Transport, name, kind, unused_because)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Host, name, identity, nics, components, cores, descriptor_limit,
                                   can_lock_memory, ptrace_scope)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Path, from, to, address, port, network, source, state, detail)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Link, from, to, component, network, address, works, latency,
                                   gigabits, detail, unopened)

/// This host, under these settings.
Host look_around(const Options& options);

}  // namespace ferry::checkup
