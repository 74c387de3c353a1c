// The likely causes, and what cures each.
#pragma once

#include "verdict.hpp"

namespace ferry::checkup::causes {

inline constexpr Cause firewall{"firewall", "A firewall, probably",
                                "Open a range of TCP ports, with one for each rank of a host, and "
                                "give it in btl_tcp_port_min_v4 and btl_tcp_port_range_v4."};
inline constexpr Cause one_way{
    "one-way", "Reachable one way only",
    "Connections the other way work, so look for a firewall on the host that is dialed, or for "
    "NAT. Let in a range of ports, and give it in btl_tcp_port_min_v4 and btl_tcp_port_range_v4."};
inline constexpr Cause no_route{
    "no-route", "No route",
    "Check cables, VLANs and routes. A firewall that rejects by ICMP, as firewalld does, looks the "
    "same: open a range of ports, and give it in btl_tcp_port_min_v4 and btl_tcp_port_range_v4."};
inline constexpr Cause not_routed{"not-routed", "A network that others are not on",
                                  "The hosts have another in common. If they are meant to reach "
                                  "this one too, check the routes and the firewalls on the way."};
inline constexpr Cause duplicate_address{"duplicate-address", "Duplicate address",
                                         "Ferry keeps clear of it, but other software may hang on "
                                         "it. Give each host an address of its own."};
inline constexpr Cause mtu{
    "mtu", "MTU black hole",
    "Raise the MTU of every switch and tunnel on the way. Or find a size that passes with ping -M "
    "do -s SIZE, and run ip link set NAME mtu SIZE."};
inline constexpr Cause stalled{"stalled", "A host or a proxy does not respond",
                               "Look for a host that is overloaded or stopped, and for a proxy on "
                               "the way. A longer --deadline gives it more time."};
inline constexpr Cause rewritten{
    "source-rewritten", "NAT under a strict source check",
    "Set btl_tcp_source_check=relaxed, or publish the address that the connections come from."};
inline constexpr Cause no_network{
    "no-shared-network", "No address that can be dialed",
    "Give the hosts a network in common, with addresses of their own, and check btl_tcp_if_include "
    "and btl_tcp_if_exclude on both."};
inline constexpr Cause no_component{"no-shared-component", "No component in common",
                                    "Add tcp to btl on both hosts, or leave btl unset."};
inline constexpr Cause descriptors{
    "descriptor-limit", "Descriptor limit",
    "With fewer than one for each peer and 32 more, a rank must keep closing links. Raise the hard "
    "limit (ulimit -Hn) where the "
    "launcher's daemon starts: nofile in limits.conf, or LimitNOFILE in its unit."};
inline constexpr Cause memlock{
    "memlock-limit", "Limit on locked memory",
    "RDMA pins its buffers and regions. Make ulimit -l unlimited where the launcher's daemon "
    "starts: memlock in limits.conf, or LimitMEMLOCK in its unit."};
inline constexpr Cause attach{
    "attach-refused", "Cross-memory attach is refused",
    "Large transfers are then always copied twice. Set sysctl kernel.yama.ptrace_scope=0. In "
    "containers, let the ranks share their user and pid namespaces, and allow process_vm_readv and "
    "process_vm_writev."};
inline constexpr Cause fabric{
    "fabric", "The hosts can talk, but not over their fabric",
    "Check ibv_devinfo, the subnet manager or the RoCE addresses, and the MTU. Pick ports with "
    "btl_openib_if_include and btl_openib_gid_index, or do without by btl=^openib."};
inline constexpr Cause no_traffic{
    "no-traffic", "No traffic passes",
    "Run again with --mca btl_base_verbose 1 to see each attempt, or with a longer --deadline."};
inline constexpr Cause cannot_open{"cannot-open", "Ferry cannot open",
                                   "ferry-info on that host shows where each setting comes from."};
inline constexpr Cause setting{"setting", "A setting or a plugin is amiss",
                               "ferry-info on that host shows where each setting comes from."};

}  // namespace ferry::checkup::causes
