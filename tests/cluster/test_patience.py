"""Outages, slow paths and stopped ranks that outlast the connect timeout."""

import re
import signal

import pytest
from cluster import SYN
from delay_line import DelayLine
from job import Job
from printed import says


def dials(host):
    """The source ports of the connects that are under way."""
    return set(re.findall(r":(\d+) +10\.1\.", host.sh("ss -Htn state syn-sent")))


def test_a_long_outage_gets_one_line_from_each_host_and_the_job_goes_on(cluster, any_traffic):
    hosts = cluster.add_hosts()
    job = any_traffic(each=2, options=["-x", "FERRY_MCA_btl_base_connect_timeout=2"]).running()
    for host in hosts:
        host.go_silent()
    job.until(lambda: job.stderr.count("Still waiting") == 2)
    cluster.heal()
    job.advances()
    job.finish(quiet=False)
    assert len(job.stderr.splitlines()) == 2
    assert says(job.stderr, "awaited-path")
    assert re.search(r"after 2.0 s: .*10\.1\.0\.2:\d+: no answer.* up to 900.0 s", job.stderr)


def test_fresh_dials_go_on_through_an_outage_however_long_the_timeouts(cluster, traffic):
    hosts = cluster.add_hosts()
    job = traffic("messages", btl_base_connect_timeout=10_000, btl_base_outage_timeout=20_000)
    job.running()
    hosts[1].go_silent()
    assert hosts[0].reset_connections() == 1
    seen = set()

    def has_dialed_three_times():
        now = dials(hosts[0])
        assert len(now) <= 2
        seen.update(now)
        return len(seen) >= 3

    job.until(has_dialed_three_times)
    cluster.heal()
    job.advances()
    job.finish()


def test_a_link_that_stalls_is_kept_when_no_other_can_be_made(cluster, traffic):
    hosts = cluster.add_hosts()
    job = traffic("messages", btl_base_verbose=1).running()
    for host in hosts:
        host.filter(SYN)
    cluster.head.sh("ip link set net1 down")
    job.until(lambda: says(job.stderr, "link-stalled"))
    cluster.head.sh("ip link set net1 up")
    job.until(lambda: says(job.stderr, "link-recovered"))
    job.advances()
    assert job.finish(quiet=False).total("resumes") == 0


@pytest.mark.parametrize("settings", [{}, {"btl_base_connect_timeout": 9}])
def test_ranks_meet_over_a_path_whose_round_trip_is_seconds(cluster, build, settings):
    with DelayLine(cluster.add_hosts(networks=0), delay=0.8) as line:
        job = Job(cluster, build / "tests/transfers", 8, btl_base_verbose=1, **settings)
        job.finish(quiet=False)
    assert line.packets > 10
    assert "large ones are dropped" not in job.stderr


def test_a_path_that_becomes_slow_carries_on(cluster, traffic):
    with DelayLine(cluster.add_hosts(networks=0), delay=0) as line:
        job = traffic("messages", btl_base_verbose=1).running()
        line.delay = 2.5
        job.until(lambda: says(job.stderr, "link-stalled"))
        line.delay = 0.7
        stalled_at = job.total("rounds")
        job.until(lambda: says(job.stderr, "link-recovered") or job.total("resumes"))
        line.delay = 0
        job.advances()
        assert job.finish(quiet=False).total("rounds") > stalled_at
    assert "is lost" not in job.stderr


@pytest.mark.parametrize("hosts, component", [(0, "sm"), (2, "tcp")])
def test_a_rank_that_is_stopped_before_its_first_message_is_awaited(
        cluster, build, hosts, component):
    cluster.add_hosts(hosts)
    job = Job(cluster, build / "tests/breakpoint",
              each=1 if hosts else 2, btl_base_connect_timeout=1)
    job.until(lambda: "Still waiting" in job.stderr)
    job.signal(1, signal.SIGCONT)
    assert f"over {component}" in job.finish(quiet=False).stdout
    assert says(job.stderr, "peer-awaited", "awaited-process")
    assert len(job.stderr.splitlines()) == 1
