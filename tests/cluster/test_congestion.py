"""Which congestion control a link ends up with."""

import select
import socket
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

AVAILABLE = Path("/proc/sys/net/ipv4/tcp_available_congestion_control")
EVERY_PROTOCOL = 3  # ETH_P_ALL
WITH_OFFLOAD_STATE = (263, 15, 1)  # SOL_PACKET, PACKET_VNET_HDR


def choose(cluster, algorithm, locked=""):
    if algorithm not in AVAILABLE.read_text().split():
        pytest.skip(f"needs a kernel that has {algorithm} loaded")
    for host in cluster.add_hosts():
        host.sh(f"ip route replace 10.1.0.0/24 dev eth0 congctl {locked} {algorithm}")


def in_use(cluster, job):
    """At each end of the job's one link."""
    job.running()
    shown = [host.sh("ss -HOtin state established dst 10.1.0.0/24") for host in cluster.hosts]
    job.finish()
    return [{"bbr", "cubic", "reno"} & set(each.split()) for each in shown]


@contextmanager
def far_apart(cluster):
    """Replaces the two hosts' switch with a relay that holds every packet for 2 ms."""
    def port(host):
        cluster.head.sh(f"ip link set {host.name}-eth0 nomaster")
        made = cluster.head.socket(socket.AF_PACKET, socket.SOCK_RAW)
        made.setsockopt(*WITH_OFFLOAD_STATE)
        made.bind((f"{host.name}-eth0", EVERY_PROTOCOL))
        return made

    def relay():
        while not over.is_set():
            for source in select.select([one, other], [], [], 0.1)[0]:
                packet = source.recv(1 << 17)
                time.sleep(0.002)
                (other if source is one else one).send(packet)

    over = threading.Event()
    with port(cluster.hosts[0]) as one, port(cluster.hosts[1]) as other:
        thread = threading.Thread(target=relay)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()


@pytest.mark.parametrize("chosen, locked, keep, expected", [
    ("bbr", "", 0, "reno"),
    ("bbr", "", 1, "bbr"),
    ("bbr", "lock", 0, "bbr"),
    ("cubic", "", 0, "cubic"),
])
def test_a_local_link_replaces_only_bbr(cluster, traffic, chosen, locked, keep, expected):
    choose(cluster, chosen, locked)
    assert in_use(cluster, traffic("idle", btl_tcp_keep_bbr=keep)) == [{expected}] * 2


def test_a_distant_link_keeps_bbr(cluster, traffic):
    choose(cluster, "bbr")
    with far_apart(cluster):
        assert in_use(cluster, traffic("idle", "messages")) == [{"bbr"}] * 2
