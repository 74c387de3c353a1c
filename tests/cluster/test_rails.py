"""Hosts with several links: striping, moving off a link that fails, and coming back to it."""

import pytest
from cluster import REJECT, SYN
from job import Job, on
from printed import says

LOST = "is lost, and traffic goes by the others"


def uses(job, host, nic, enough):
    """Waits until the interface has carried so much more."""
    before = host.carried(nic)
    job.until(lambda: host.carried(nic) > before + enough)


@pytest.mark.alone
@pytest.mark.parametrize("rates", [(400, 400), (400, 200), (400, 40), (40, 400)])
def test_large_transfers_are_shared_out_by_what_each_link_delivers(cluster, build, rates):
    for host in cluster.add_hosts(networks=2):
        for nic, megabits in enumerate(rates):
            host.shape(f"eth{nic}", megabits)
    Job(cluster, build / "tests/transfers", 32 << 20).finish()
    carried = [cluster.hosts[0].carried(f"eth{nic}") for nic in (0, 1)]
    assert carried[0] / sum(carried) == pytest.approx(rates[0] / sum(rates), abs=0.08)


@pytest.mark.alone
def test_a_slow_rail_is_measured_by_one_pair_on_each_host(cluster, traffic):
    for host in cluster.add_hosts(networks=2):
        host.shape("eth1", 5)
    job = traffic(each=3).running()
    uses(job, cluster.hosts[0], "eth1", 1 << 20)
    job.advances()
    # Both ends count a link. There are nine pairs.
    assert job.finish().total("lanes") in (2, 4)


def test_a_fast_rail_is_used_by_every_pair(cluster, traffic):
    for host in cluster.add_hosts(networks=2):
        host.shape("eth0", 200)
    job = traffic(each=2).running()
    job.until(lambda: job.total("lanes") == 8)
    job.finish()


def test_messages_alone_take_no_extra_link(cluster, traffic):
    cluster.add_hosts(networks=2)
    job = traffic("messages").running()
    job.advances()
    assert job.finish().total("lanes") == 0


def test_striping_works_though_only_the_target_can_dial(cluster, build):
    hosts = cluster.add_hosts(networks=2)
    hosts[1].filter(SYN)
    Job(cluster, "env", "FERRY_TEST_TARGET_DIALS=1", build / "tests/transfers", 32 << 20).finish()
    assert hosts[1].matched() > 0
    assert hosts[0].carried("eth1") > 10_000_000


def test_routed_rails_are_striped_over_too(cluster, traffic):
    for host in cluster.add_hosts(networks=0):
        for net in (1, 2):
            switch, subnet = f"net{net}-{host.number}", f"10.{net}.{host.number}"
            host.add_nic(switch, f"{subnet}.1/24")
            cluster.head.sh(f"ip address add {subnet}.254/24 dev {switch}")
            host.sh(f"ip route add 10.{net}.0.0/16 via {subnet}.254")
    job = traffic().running()
    for nic in ("eth0", "eth1"):
        uses(job, cluster.hosts[0], nic, 10_000_000)
    job.finish()


@pytest.mark.parametrize("nic", ["eth0", "eth1"])
def test_a_link_that_is_lost_for_good_gets_one_line(cluster, any_traffic, nic):
    host = cluster.add_hosts(networks=2)[1]
    job = any_traffic(each=2, options=["-x", "FERRY_MCA_btl_base_connect_timeout=4"]).running()
    uses(job, host, nic, 20_000_000)
    host.cable(nic, False)
    job.advances()
    job.until(lambda: LOST in job.stderr)
    job.finish(quiet=False)
    assert len(job.stderr.splitlines()) == 1
    assert says(job.stderr, "rail-lost")
    assert f"by {nic} " in job.stderr


@pytest.mark.parametrize("nic, words", [("eth0", []), ("eth1", []), ("eth0", ["messages"])])
def test_a_link_that_comes_back_is_used_again_in_silence(cluster, traffic, nic, words):
    host = cluster.add_hosts(networks=2)[1]
    enough = 2_000_000 if words else 20_000_000
    job = traffic(*words).running()
    for _ in range(2):
        uses(job, host, nic, enough)
        host.cable(nic, False)
        far_end = f"10.{int(nic[3]) + 1}.0.2"
        job.until(lambda: "SYN-SENT" in cluster.hosts[0].sh(f"ss -Htn dst {far_end}"))
        job.advances()
        host.cable(nic, True)
    uses(job, host, nic, enough)
    job.finish()


def test_a_move_back_that_fails_half_way_does_not_cost_the_peer(cluster, traffic):
    leader, follower = cluster.add_hosts(networks=2)
    follower.filter(SYN)
    follower.cable("eth0", False)
    job = traffic("messages", btl_base_connect_timeout=6).running()
    # A grant has the step 5 in the seventh byte of its packet, behind 32 bytes of TCP header.
    follower.filter("ip length 668 @th,304,8 5", nic="eth0")
    follower.cable("eth0", True)
    job.until(lambda: "packets 0" not in follower.sh("nft list ruleset | grep eth0"))
    follower.cable("eth0", False)
    job.until(lambda: job.total("resumes") >= 2)
    job.advances()
    job.finish(quiet=False)


def test_a_dead_nic_is_left_for_another_in_the_same_subnet(cluster, traffic):
    for host in cluster.add_hosts(networks=1):
        host.add_nic("net1", "10.1.0.10{n}/24")
    job = traffic().running()
    cluster.hosts[1].cable("eth0", False)
    job.until(lambda: job.total("resumes") >= 2)
    job.advances()
    job.finish(quiet=False)
    assert all(LOST in line for line in job.stderr.splitlines())


def test_an_extra_link_may_break_when_no_new_connection_can_be_made(cluster, traffic):
    hosts = cluster.add_hosts(networks=2)
    job = traffic(btl_base_connect_timeout=2).running()
    uses(job, hosts[0], "eth1", 20_000_000)
    for host in hosts:
        host.filter(SYN, REJECT)
    assert hosts[0].reset_connections("10.2.0.0/24") == 1
    job.until(lambda: LOST in job.stderr)
    job.advances()
    assert job.finish(quiet=False).total("resumes") == 0


def test_extra_links_never_take_the_last_descriptors(cluster, build):
    cluster.add_hosts(networks=3)
    job = Job(cluster, *on(0, "ulimit -n 40"), build / "tests/traffic", each=[1, 8])
    job.running().advances()
    assert job.finish().reported("lanes")[0] < 8
