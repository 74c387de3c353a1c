"""Connections that are refused, reset and silenced, and peers that stop or die."""

import os
import re
import signal
import time

import pytest
from cluster import REJECT, SYN
from job import Job, on
from launch import COMPONENTS
from printed import says


@pytest.mark.parametrize("match", [SYN, "tcp flags & psh == psh"], ids=["refused", "reset"])
def test_connects_that_fail_for_three_seconds_are_retried_quietly(cluster, any_traffic, match):
    for host in cluster.add_hosts():
        host.filter(match, REJECT)
    job = any_traffic(each=2)
    job.until(cluster.matched)
    time.sleep(3)
    cluster.heal()
    job.running().finish()


@pytest.mark.parametrize("networks", [1, 2])
def test_resets_during_traffic_lose_nothing(cluster, any_traffic, networks):
    hosts = cluster.add_hosts(networks=networks)
    job = any_traffic(each=2).running()
    resets = 0
    while resets < 60:
        resets += sum(host.reset_connections() for host in hosts)
        job.until(lambda: hosts[0].sh("ss -Htn state established dst 10.0.0.0/10"))
        time.sleep(0.1)
    job.advances()
    job.finish()


def test_the_only_link_may_be_down_for_a_while(cluster, any_traffic):
    host = cluster.add_hosts()[1]
    job = any_traffic(each=2).running()
    host.cable("eth0", False)
    job.until(lambda: "SYN-SENT" in cluster.hosts[0].sh("ss -Htn"))  # The stall has been noticed.
    host.cable("eth0", True)
    job.advances()
    job.finish()


def test_a_path_that_begins_to_drop_large_packets_is_carried_on_with_small_ones(cluster, traffic):
    hosts = cluster.add_hosts()
    cluster.send_packets_singly()
    job = traffic().running()
    hosts[1].drop_large_packets("eth0")
    job.until(lambda: job.total("resumes") >= 2)
    job.advances()
    job.finish()
    assert cluster.matched() > 0


@pytest.mark.parametrize("seen_by", [0, 1])
@pytest.mark.parametrize("walled_in", [0, 1])
def test_a_break_that_one_end_has_seen_is_mended_whichever_can_dial(
        cluster, traffic, seen_by, walled_in):
    hosts = cluster.add_hosts()
    hosts[walled_in].filter(SYN)
    job = traffic("idle").running()
    other = hosts[1 - seen_by]
    other.filter("tcp flags & rst == rst")
    assert hosts[seen_by].reset_connections() == 1
    job.until(lambda: other.sh("nft list ruleset | grep rst | grep -vc 'packets 0' || :") == "1\n")
    job.until(lambda: job.total("resumes") == 2)
    job.finish()


@pytest.mark.parametrize("words", [[], ["idle"]], ids=["busy", "idle"])
def test_a_host_that_goes_silent_is_reported_and_the_others_carry_on(cluster, traffic, words):
    silent = cluster.add_hosts(3)[2]
    job = traffic("survive", *words, btl_base_outage_timeout=3).running()
    silent.go_silent()
    job.until(lambda: job.reported("lost") == {0: 1, 1: 1, 2: 2})
    job.stop.touch()
    assert job.wait().total("closed") == 3
    assert silent.matched() > 0
    assert job.stderr.count("rank 2 on node3, is lost. Its link broke (Connection timed out)") == 2
    assert job.stderr.count("ferry (rank") == 4
    assert says(job.stderr, "advice-outage") and "firewall" not in job.stderr


def test_a_peer_is_not_given_up_while_new_links_keep_working_between_outages(cluster, traffic):
    host = cluster.add_hosts()[1]
    job = traffic("messages", btl_base_outage_timeout=4).running()
    for _ in range(3):
        host.filter()
        job.until(lambda: "SYN-SENT" in cluster.hosts[0].sh("ss -Htn"))
        cluster.hosts[0].reset_connections()  # Or the link that has stalled would serve again.
        host.heal()
        job.advances()
    assert job.finish().total("resumes") >= 6


def test_a_peer_that_is_stopped_with_its_window_closed_is_not_dead(cluster, traffic):
    hosts = cluster.add_hosts()
    hosts[1].set({"ipv4/tcp_rmem": "4096 8192 8192"})
    job = traffic("messages", btl_base_outage_timeout=1).running()
    job.signal(1, signal.SIGSTOP)
    job.until(lambda: "persist" in hosts[0].sh("ss -Htno"))
    time.sleep(12)  # Longer than keepalives and the deadline together.
    job.signal(1, signal.SIGCONT)
    job.advances()
    assert job.finish().total("resumes") == 0


def test_time_for_which_a_rank_is_stopped_does_not_count_against_its_peers(cluster, traffic):
    hosts = cluster.add_hosts()
    job = traffic("messages", btl_base_outage_timeout=4).running()
    for host in hosts:
        host.filter(SYN)
    assert hosts[0].reset_connections() == 1
    job.until(lambda: all(host.matched() for host in hosts))
    for rank in (0, 1):
        job.signal(rank, signal.SIGSTOP)
    time.sleep(5)
    cluster.heal()
    for rank in (0, 1):
        job.signal(rank, signal.SIGCONT)
    job.advances()
    job.finish()


def kill_the_last_of_four(job):
    job.running().signal(3, signal.SIGKILL)
    job.until(lambda: job.reported("lost") == {0: 1, 1: 1, 2: 1, 3: 0})
    job.advances([0, 1, 2])
    job.stop.touch()
    job.until(lambda: job.reported("closed") == {0: 1, 1: 1, 2: 1})
    pids = job.reported("pid").values()
    job.until(lambda: not any(os.path.exists(f"/proc/{pid}") for pid in pids))
    assert job.stderr.count("ferry (rank") == 3


@pytest.mark.parametrize("component", COMPONENTS)
def test_survivors_of_a_killed_rank_finish_their_work_and_the_job_ends(cluster, traffic, component):
    job = traffic("survive", each=4, options=["--enable-recovery"], btl=component)
    kill_the_last_of_four(job)
    assert job.wait().returncode == 0


@pytest.mark.parametrize("component", COMPONENTS)
def test_mpi_ranks_that_survive_finish_and_only_sends_to_the_dead_fail(
        cluster, build, prefix, pml, component):
    # Over any BTL, mpirun may wait for the dead rank in the fence of MPI_Finalize.
    options = ["--enable-recovery", "--mca", "async_mpi_finalize", 1]
    job = Job(cluster, build / "tests/mpi_checks", "survive", each=3, options=options,
              before=[prefix / "bin/ferry-openmpi"], btl_ferry_components=f"{component},self")
    job.wait()
    assert sorted(job.stdout.splitlines()) == ["rank 0 survived", "rank 1 survived"], job.stderr
    assert "rank 2 on head, is lost" in job.stderr


# With ranks on other hosts, mpirun 4.1 itself does not end after one is killed, whatever they run.
def test_survivors_on_two_hosts_finish_their_work_and_exit(cluster, traffic):
    cluster.add_hosts(networks=2)
    job = traffic("survive", each=2, options=["--enable-recovery"], btl_base_connect_timeout=1000)
    kill_the_last_of_four(job)
    assert says(job.stderr, "peer-died", "peer-lost", "advice-gone")
    assert job.stderr.count("rank 3 on node2, is lost: its process ended") == 1
    assert job.stderr.count("rank 3 on node2, is lost. Its link broke") == 2


def test_strangers_at_a_ranks_port_are_dropped_in_silence(cluster, any_traffic):
    cluster.add_hosts()
    cluster.head.sh("ip address add 10.1.0.254/24 dev net1")
    job = any_traffic(options=["-x", "FERRY_MCA_btl_tcp_port_min_v4=7000",
                               "-x", "FERRY_MCA_btl_tcp_port_range_v4=2"]).running()
    with cluster.head.socket() as silent, cluster.head.socket() as browser:
        silent.connect(("10.1.0.1", 7000))
        browser.connect(("10.1.0.1", 7000))
        browser.sendall(b"GET / HTTP/1.1\r\n")
        assert browser.recv(1) == b""
        job.advances()
        job.finish()


def test_a_low_soft_limit_on_descriptors_is_raised(cluster, suite):
    cluster.add_hosts()
    Job(cluster, *on(0, "ulimit -Sn 32"), suite, "[ring]", each=[1, 20]).finish()


FEW_DESCRIPTORS = ["sh", "-c", 'ulimit -n 40; exec "$@"', "-"]


def test_ranks_that_all_lack_descriptors_take_turns_at_their_links(cluster, build):
    cluster.add_hosts(networks=2)
    job = Job(cluster, *FEW_DESCRIPTORS, build / "tests/traffic", each=8, btl="tcp,self",
              btl_base_verbose=1).running()
    job.advances()
    job.finish(quiet=False)
    assert says(job.stderr, "link-suspended") and "is lost" not in job.stderr


def test_the_death_of_a_peer_whose_link_is_suspended_is_found(cluster, build):
    job = Job(cluster, *on(0, "ulimit -n 36"), build / "tests/traffic", "survive", "idle", each=12,
              options=["--enable-recovery"], btl="tcp,self", btl_base_verbose=1,
              btl_base_connect_timeout=3).running()
    closed = r"rank 0 on head, [\d-]+T[\d:.]+Z\): The link to rank (\d+) on head is closed"
    job.until(lambda: re.search(closed, job.stderr))
    peer = int(re.findall(closed, job.stderr)[-1])
    job.signal(peer, signal.SIGKILL)
    job.until(lambda: f"(rank 0 on head): The peer, rank {peer} on head, is lost" in job.stderr)


def test_a_limit_on_descriptors_that_leaves_no_link_ends_the_job_and_is_named(cluster, suite):
    job = Job(cluster, *on(0, "ulimit -n 36"), suite, "[ring]", each=21, btl="sm,self",
              btl_base_connect_timeout=6).wait()
    assert job.returncode != 0
    assert "ulimit -n is 36, and cannot be raised" in job.stderr
    assert says(job.stderr, "out-of-descriptors", "refused-descriptors", "advice-descriptors")
