"""Benchmarks that need a network of their own: `measure.py BUILD links` or `storm`."""

import re
import statistics
import sys
import tempfile
from pathlib import Path

from cluster import Cluster
from job import Job
from launch import run

MIB = 1 << 20


def rates(build, megabits, size):
    """The median Mb/s of puts and of gets, and the first put's."""
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        for host in cluster.add_hosts(networks=len(megabits)):
            for nic, rate in enumerate(megabits):
                host.shape(f"eth{nic}", rate)
        times = max(5, 256 * MIB // size)
        printed = Job(cluster, build / "tests/transfers", size, times).finish().stdout
    puts, gets = ([float(rate) for rate in re.findall(rf"{kind} (\S+)", printed)]
                  for kind in ("put", "get"))
    return statistics.median(puts), statistics.median(gets), puts[0]


def links(build):
    print("| Transfer | Links, Mb/s | Put | Get | First put |\n|---|---|---|---|---|")
    for size in (64 * MIB, 4 * MIB):
        alone = rates(build, [1000], size)
        print(f"| {size // MIB} MiB | 1000 |", *(f"{rate:.0f} Mb/s |" for rate in alone))
        for megabits in ([1000, 1000], [1000, 100], [100, 1000]):
            ratios = (rate / one for rate, one in zip(rates(build, megabits, size), alone))
            print(f"| {size // MIB} MiB | {megabits[0]} and {megabits[1]} |",
                  *(f"{ratio:.2f} |" for ratio in ratios), flush=True)


def storm(build):
    print("| Peers | Seconds | KiB for each idle peer |\n|---|---|---|")
    crowds = (700, 7000)
    runs = [run(build / "tests/storm", peers, seconds=280).stdout for peers in crowds * 7]
    for first, peers in enumerate(crowds):
        figures = [[float(re.search(rf"{name}=(\S+)", each)[1]) for each in runs[first::2]]
                   for name in ("seconds", "kib_per_peer")]
        print(f"| {peers} |", *(f"{statistics.median(column)} |" for column in figures), flush=True)


if __name__ == "__main__":
    {"links": links, "storm": storm}[sys.argv[2]](Path(sys.argv[1]).resolve())
