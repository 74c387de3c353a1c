"""Networks of every shape work with no settings, for the suite and through Open MPI."""

import re

import pytest
from cluster import REJECT, SYN
from delay_line import DelayLine
from job import Job, on
from printed import says
from shapes import SHAPES, route, with_large_packets_dropped


@pytest.mark.parametrize("shape", SHAPES)
def test_the_suite_and_an_mpi_program_pass_in_silence(cluster, suite, build, prefix, shape):
    fault_count = SHAPES[shape](cluster)
    assert "All tests passed" in Job(cluster, suite, each=2).finish().stdout
    mpi = Job(cluster, build / "tests/mpi_checks", "ring", before=[prefix / "bin/ferry-openmpi"])
    assert mpi.finish().stdout == "ok ring\n"
    first = cluster.hosts[0]
    assert sum(first.carried(f"eth{nic}") for nic in range(first.nics)) > 20_000_000
    assert fault_count is None or fault_count() > 0


@pytest.mark.parametrize("walled_in", [0, 1])
def test_ranks_that_both_send_meet_though_only_one_can_dial(cluster, any_traffic, walled_in):
    hosts = cluster.add_hosts(networks=2)
    for host in hosts:  # Both at first, or one rank may be linked before it has dialed the wall.
        host.filter(SYN)
    job = any_traffic()
    job.until(hosts[walled_in].matched)
    hosts[1 - walled_in].heal()
    job.running().finish()


@pytest.mark.parametrize("real_one", ["on-a-bridge", "last-of-the-routed"])
def test_the_address_that_works_is_found_among_hundreds(cluster, ring, real_one):
    hosts = cluster.add_hosts(networks=0)
    for host in hosts:
        n = host.number
        host.sh(f"""for i in $(seq 150); do
            echo "link add v$i up type veth peer p$i"; echo "link set p$i up"
            echo "address add 172.2{n}.$i.1/24 dev v$i"
        done | ip -batch -""")
    if real_one == "on-a-bridge":
        for host in hosts:
            host.add_nic("net1")
            host.sh(f"""ip link add br0 up type bridge; ip link set eth0 master br0
                ip address add 10.1.0.{host.number}/24 dev br0""")
    else:
        route(cluster)
        cluster.head.add_rule("prerouting", "ip daddr 172.16.0.0/12 counter drop")
    assert "ring ok" in Job(cluster, ring, each=2).finish().stdout
    assert real_one == "on-a-bridge" or cluster.head.matched() >= 150


def test_messages_leave_a_vpn_that_is_listed_first_for_the_lan(cluster, traffic):
    hosts = cluster.add_hosts(networks=0)
    with DelayLine(hosts, delay=0.005) as vpn:
        for host in hosts:
            host.add_nic("net1", "10.1.0.{n}/24")
        job = traffic("messages", btl_base_verbose=1).running()
        job.until(lambda: hosts[0].carried("eth0") > 1_000_000)
        before = vpn.packets
        job.advances()
        job.finish(quiet=False)
    assert re.search(r"Link 1 .* 10\.8\.0\.", job.stderr)
    assert vpn.packets - before < 20


def test_a_network_that_drops_large_packets_is_left_for_one_that_does_not(cluster, traffic):
    with_large_packets_dropped(networks=2, mtu=9000)(cluster)
    job = traffic().running()
    job.advances()
    assert job.finish().total("resumes") == 0
    assert cluster.hosts[0].carried("eth0") < cluster.hosts[0].carried("eth1") / 10


@pytest.mark.parametrize("settings", [{}, {"btl_tcp_if_include": "lo,eth0"}])
def test_a_decoy_on_the_peers_port_at_loopback_sees_nothing(cluster, ring, settings):
    here, there = cluster.add_hosts()
    there.filter(SYN, REJECT)  # So all is tried.
    here.filter(SYN, REJECT)
    with here.socket() as decoy:
        decoy.bind(("127.0.0.1", 5001))
        decoy.listen()
        decoy.setblocking(False)
        job = Job(cluster, ring, btl_tcp_port_min_v4=5000, btl_tcp_port_range_v4=2, **settings)
        job.until(lambda: there.matched() > 10)
        assert "127.0.0.1:5001" in there.sh("ss -Hltn").replace("0.0.0.0:5001", "127.0.0.1:5001")
        cluster.heal()
        assert "ring ok" in job.finish().stdout
        with pytest.raises(BlockingIOError):
            decoy.accept()


@pytest.mark.parametrize("setting, addresses", [
    ({"btl_tcp_if_include": "10.2.0.0/15"}, {"10.2.0.1", "10.3.0.1"}),
    ({"btl_tcp_if_exclude": "eth0,eth1,ctl,lo,fe80::/10"}, {"10.3.0.1"}),
])
def test_each_rank_listens_on_one_port_of_the_range_at_the_selected_addresses(
        cluster, traffic, setting, addresses):
    host = cluster.add_hosts(networks=3)[0]
    job = traffic(each=2, btl_tcp_port_min_v4=6000, btl_tcp_port_range_v4=2, **setting).running()
    sockets = re.findall(r' (\S+):(\d+) .*"traffic",pid=(\d+)', host.sh("ss -Hltnp"))
    assert {each[:2] for each in sockets} == {(a, p) for a in addresses for p in ("6000", "6001")}
    assert len({each[1:] for each in sockets}) == 2
    job.advances()
    job.finish()
    assert host.carried("eth0") < 10_000


def test_a_firewall_gets_one_message_with_each_address_port_and_result(cluster, build):
    for host in cluster.add_hosts(networks=2):
        host.filter(nic="eth0")
        host.filter(SYN, REJECT, nic="eth1")
    job = Job(cluster, build / "tests/transfers", 8, btl_base_connect_timeout=2,
              btl_tcp_port_min_v4=7000, btl_tcp_port_range_v4=1).wait()
    assert job.stderr.count("rank 1 on node2, is unreachable") == 1
    assert "tcp 10.1.0.2:7000 from 10.1.0.1: no answer" in job.stderr
    assert "tcp 10.2.0.2:7000 from 10.2.0.1: Connection refused" in job.stderr
    assert says(job.stderr, "peer-unreachable", "attempt", "outcome-no-answer")
    assert "firewall" in job.stderr


def test_a_path_that_drops_all_but_the_smallest_packets_is_named_as_that(cluster, ring):
    for host in cluster.add_hosts():
        host.drop_large_packets("eth0", above=1000)
    cluster.send_packets_singly()
    job = Job(cluster, ring, btl_base_connect_timeout=6).wait()
    assert says(job.stderr, "refused-large-packets", "advice-mtu")


def test_a_verbose_rank_says_how_it_reached_each_peer_and_why_not_otherwise(cluster, build):
    first, second = cluster.add_hosts(networks=3)
    for host in (first, second):
        host.add_container_bridge()
    second.filter(SYN, REJECT, nic="eth0")
    second.filter(SYN, nic="eth1")
    second.sh("ip address add fd00:1::2/64 dev eth0")
    job = Job(cluster, build / "tests/transfers", 32 << 20, btl_base_verbose=1, btl="^openib",
              btl_tcp_port_min_v4=7000, btl_tcp_port_range_v4=1).wait()
    dialer, acceptor = (re.search(rf"\(rank {rank} .*Link 1 .*\n(    .*\n)+", job.stderr)[0]
                        for rank in (0, 1))
    for words in ("to rank 1 on node2 uses tcp, dialed from here to 10.3.0.2:7000 from 10.3.0.1.",
                  "not tcp 10.1.0.2:7000 from 10.1.0.1: Connection refused",
                  "not tcp 10.2.0.2:7000 from 10.2.0.1: it had not answered yet",
                  "not 172.17.0.1: this host has", "not fd00:1::2: no selected interface",
                  'not openib: left out by btl = "^openib"', "not sm: the peer is on another host"):
        assert words in dialer
    assert says(dialer, "linked", "way-dialed", "passed-over", "passed-other-host", "passed-slower",
                "passed-ranked-lower", "omitted-own-address", "omitted-no-interface")
    assert "uses tcp, dialed by the peer to 10.3.0.2." in acceptor
    assert says(acceptor, "way-accepted", "passed-peer-chose")
    assert "not tcp 10.1.0.1:7000" in acceptor and "not tcp 10.3.0.1:7000" not in acceptor
    assert says(job.stderr, "attempt-failed", "lane-made")


def holding(build, seconds):
    """The start of a command in which rank 0's lookups are held."""
    library = build / "tests/held_lookups.so"
    return on(0, f'export FERRY_TEST_HOLD={seconds} LD_PRELOAD="{library}"')


@pytest.mark.alone
@pytest.mark.parametrize("runs", [1, pytest.param(10, marks=pytest.mark.long)])
def test_32_ranks_on_three_nics_a_host_pass_though_lookups_are_held(cluster, build, suite, runs):
    cluster.add_hosts(4, networks=3)
    for _ in range(runs):
        job = Job(cluster, *holding(build, 2), suite, each=8).finish()
        assert "All tests passed" in job.stdout
        assert len(set(re.findall(r"held the lookup of rank (\d+)", job.stdout))) == 31
    assert all(host.carried(f"eth{nic}") > 1_000_000 for host in cluster.hosts for nic in range(3))


def test_a_lookup_that_is_held_for_ever_is_reported_and_others_are_served(cluster, build):
    cluster.add_hosts(3, networks=3)
    job = Job(cluster, *holding(build, 10_000), build / "tests/traffic", "survive",
              btl_base_connect_timeout=2)
    job.until(lambda: job.reported("lost") == {0: 2, 1: 1, 2: 1})
    job.advances([1, 2])
    assert job.stderr.count("it has published no addresses") == 2
