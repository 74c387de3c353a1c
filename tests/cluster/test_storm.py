"""A crowd that dials one rank at once."""

import pytest
from launch import run


@pytest.mark.alone
@pytest.mark.parametrize("peers", [700, pytest.param(7000, marks=pytest.mark.long)])
@pytest.mark.parametrize("backlog", [4096, 128])
def test_every_peer_of_a_crowd_gets_its_answer(cluster, build, peers, backlog):
    cluster.head.set({"core/somaxconn": backlog})
    done = run(*cluster.head.enter, build / "tests/storm", peers, seconds=280)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith(f"peers={peers} ")
    overflows = int(cluster.head.sh("nstat -asz TcpExtListenOverflows").split()[-2])
    assert overflows > 0 or backlog > 128


def test_with_64_descriptors_a_rank_exchanges_messages_with_200_peers(cluster, build):
    done = run(*cluster.head.enter, build / "tests/storm", 200, 64)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("echoes=600 peers=200 ") and "strangers=0" in done.stdout
