"""Faults that ferry cures, as btl_base_log records them and ferry-report sums them up."""

import json
import signal

import pytest
from cluster import REJECT, SYN
from launch import run


@pytest.fixture
def logs(cluster):
    folder = cluster.folder / "logs"
    folder.mkdir()
    return folder


def events(logs, *kinds):
    lines = [line for log in logs.iterdir() for line in log.read_text().split("\n")[:-1]]
    return [event for event in map(json.loads, lines) if not kinds or event["event"] in kinds]


def logging_to(path):
    return {"options": ["-x", f"FERRY_MCA_btl_base_log={path}"]}


def test_a_healthy_job_on_two_networks_writes_nothing(cluster, any_traffic, logs):
    for host in cluster.add_hosts(networks=2):
        host.add_container_bridge()
    job = any_traffic(each=2, **logging_to(logs / "events")).running()
    job.advances()
    job.finish()
    assert list(logs.iterdir()) == []


def test_the_link_that_flaps_across_several_jobs_is_named_first(cluster, traffic, logs, build):
    hosts = cluster.add_hosts(3, networks=2)
    for number in range(3):
        job = traffic(**logging_to(logs / "%j-%h")).running()
        job.until(lambda: min(job.reported("lanes").values()) >= 2)
        before = {kind: len(events(logs, kind)) for kind in ("link_lost", "link_returned")}
        for plugged, kind in [(False, "link_lost"), (True, "link_returned")]:
            hosts[1].cable("eth1", plugged)
            job.until(lambda: len(events(logs, kind)) > before[kind])
        if number == 0:  # Another link has a fault of its own, once.
            assert hosts[0].reset_connections(to="10.1.0.3") > 0
            job.until(lambda: events(logs, "resume"))
        job.finish(quiet=False)

    report = json.loads(run(build / "tools/ferry-report", "--json", logs).stdout)
    worst = report["links"][0]
    assert [(end["host"], end["address"]) for end in worst["ends"]] == [("node2", "10.2.0.2")]
    assert worst["outages"] >= 3 and len(worst["jobs"]) == 3 and len(report["links"]) > 1
    assert report["hosts"][0]["host"] == "node2"
    assert run(build / "tools/ferry-report", logs).stdout.split("\n")[3].startswith("node2 ")


def test_the_log_of_a_killed_job_has_the_link_that_was_down(cluster, any_traffic, logs):
    hosts = cluster.add_hosts()
    job = any_traffic(**logging_to(logs / "events")).running()
    hosts[1].cable("eth0", False)
    job.until(lambda: events(logs, "break"))
    hosts[1].cable("eth0", True)
    job.until(lambda: events(logs, "resume"))
    job.signal(1, signal.SIGKILL)
    assert job.wait().returncode != 0
    broke, resumed = events(logs, "break")[0], events(logs, "resume")[0]
    assert broke["stalled"] and broke["carrier"] == (broke["host"] == "node1")
    assert resumed["interface"] == "eth0" and resumed["seconds"] > 0
    assert {resumed["address"], resumed["peer_address"]} == {"10.1.0.1", "10.1.0.2"}
    assert {resumed["host"], resumed["peer_host"]} == {"node1", "node2"}


def test_connects_that_were_refused_for_a_while_are_logged(cluster, traffic, logs):
    for host in cluster.add_hosts():
        host.filter(SYN, REJECT)
    job = traffic(**logging_to(logs / "events"))
    job.until(lambda: all(host.matched() for host in cluster.hosts))
    cluster.heal()
    job.running().finish()
    assert {(event["event"], event["interface"], event["cause"]) for event in events(logs)} == {
        ("refusal", "eth0", "Connection refused")}
