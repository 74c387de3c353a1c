"""Seeded faults of every kind, one after another, under traffic of every kind."""

import os
import random
import signal
import statistics
import time
from collections import Counter
from pathlib import Path

import pytest


def usage(pid):
    """Descriptors, and resident KiB."""
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return len(os.listdir(f"/proc/{pid}/fd")), pages * os.sysconf("SC_PAGE_SIZE") // 1024


def reset(chance, _job, hosts):
    return chance.choice(hosts).reset_connections(chance.choice(["10.0.0.0/10", "10.2.0.0/24"]))


def flap(chance, _job, hosts):
    host = chance.choice(hosts)
    nics = chance.choice([["eth0"], ["eth1"], ["eth0", "eth1"]])
    for plugged in (False, True):
        for nic in nics:
            host.cable(nic, plugged)
        time.sleep(0 if plugged else chance.uniform(0.1, 4))
    return 1


def stop(chance, job, hosts):
    rank = chance.randrange(job.size)
    job.signal(rank, signal.SIGSTOP)
    job.until(lambda: ") T " in Path(f"/proc/{job.reported('pid')[rank]}/stat").read_text())
    if chance.random() < 0.5:
        reset(chance, job, hosts)
    time.sleep(chance.uniform(0.1, 2))
    job.signal(rank, signal.SIGCONT)
    return 1


@pytest.mark.parametrize("seconds", [20, pytest.param(600, marks=pytest.mark.long)])
def test_a_soak_ends_with_every_byte_and_sum_right_and_nothing_leaked(cluster, traffic, seconds):
    seed = int(os.environ.get("FERRY_TEST_SEED", 1))
    chance = random.Random(seed)
    hosts = cluster.add_hosts(3, networks=2)
    job = traffic(f"seed={seed}", each=[2, 1, 1]).running()
    pids = job.reported("pid").values()
    faults, samples = Counter(), []
    end = time.monotonic() + seconds
    while time.monotonic() < end or len(samples) < 4:
        for fault in chance.sample([reset] * 6 + [flap, stop], 8):
            faults[fault.__name__] += fault(chance, job, hosts)
            time.sleep(chance.uniform(0, 0.3))
        job.advances()
        samples.append([usage(pid) for pid in pids])
    job.finish(quiet=False)
    assert all("traffic goes by the others" in line for line in job.stderr.splitlines())
    assert job.total("closed") == job.size
    assert min(faults.values()) > 0 and len(faults) == 3
    assert min(job.total("resumes"), job.total("lanes"), job.total("striped")) > 10
    print(dict(faults), {name: job.total(name) for name in ("rounds", "resumes", "lanes")})

    # Buffers have grown to their size by the second quarter. A lane may be up or down at a sample.
    quarter = len(samples) // 4
    for rank in range(job.size):
        (files, memory), (files_later, memory_later) = (
            [statistics.median(column) for column in zip(*(sample[rank] for sample in part))]
            for part in (samples[quarter:2 * quarter], samples[-quarter:])
        )
        print(f"rank {rank}: {files} to {files_later} descriptors, {memory} to {memory_later} KiB")
        assert files_later <= files + job.size
        assert memory_later <= memory * 1.1
