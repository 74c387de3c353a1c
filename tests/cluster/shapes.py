"""Networks of every shape. A builder may return a function that counts its fault's packets."""


def with_a_container_bridge(cluster):
    for host in cluster.add_hosts():
        host.add_container_bridge()


def on_one_switch(*nics):
    def build(cluster):
        for host in cluster.add_hosts(networks=0):
            for addresses in nics:
                host.add_nic("net1", *addresses.split())

    return build


def routed(cluster):
    cluster.add_hosts(networks=0)
    route(cluster)


def route(cluster):
    """Gives each host a subnet of its own, and a default route through the head."""
    for host in cluster.hosts:
        n = host.number
        host.add_nic(f"net{n}", "10.{n}.0.{n}/24")
        cluster.head.sh(f"ip address add 10.{n}.0.254/24 dev net{n}")
        host.sh(f"ip route add default via 10.{n}.0.254")


def behind_nat(cluster):
    routed(cluster)
    cluster.head.add_rule("postrouting", 'oifname "net*" counter masquerade', kind="nat")
    return cluster.head.matched


def with_dead_network(nic):
    def build(cluster):
        for host in cluster.add_hosts(networks=2):
            host.filter(nic=nic)
        return cluster.matched

    return build


def with_large_packets_dropped(networks, mtu):
    def build(cluster):
        for host in cluster.add_hosts(networks=networks, mtu=mtu):
            host.drop_large_packets("eth0")
        cluster.send_packets_singly()
        return cluster.matched

    return build


SHAPES = {
    "container-bridge": with_a_container_bridge,
    "aliases": on_one_switch("10.1.0.{n}/24 10.1.0.10{n}/24 10.2.0.{n}/24"),
    "two-nics-in-a-subnet": on_one_switch("10.1.0.{n}/24", "10.1.0.10{n}/24"),
    "ipv6": on_one_switch("fd00:1::{n}/64"),
    "link-local": on_one_switch(""),
    "routed": routed,
    "nat": behind_nat,
    "first-network-dead": with_dead_network("eth0"),
    "second-network-dead": with_dead_network("eth1"),
    "one-network-drops-jumbo-frames": with_large_packets_dropped(networks=2, mtu=9000),
    "only-network-drops-large-packets": with_large_packets_dropped(networks=1, mtu=1500),
}
