"""A job that the real mpirun spreads over a cluster, and that a test watches while it runs."""

import os
import re
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from launch import MPIRUN, mca, without_launcher_noise

FAR_TOO_LONG = 120  # No test measures with this. It only turns a hang into a failure.


def on(place, command):
    """The start of a command line. That rank, or each rank of that host, runs the command first."""
    here = "$PMIX_RANK" if isinstance(place, int) else "$(uname -n)"
    return ["sh", "-c", f'[ "{here}" != {place} ] || {command}; exec "$@"', "-"]


class Job:
    def __init__(self, cluster, *program, each=1, before=(), options=(), **settings):
        """`each` ranks on every host, or a list of counts. The settings are for --mca.

        In a cluster with no hosts, the ranks run on the head.
        """
        hosts = cluster.hosts or [cluster.head]
        counts = each if isinstance(each, list) else [each] * len(hosts)
        self.size = sum(counts)
        folder = cluster.folder / f"job{len(cluster.jobs)}"
        folder.mkdir()
        self.stop, self.out, self.err = folder / "stop", folder / "out", folder / "err"
        slots = ",".join(f"{host.name}:{count}" for host, count in zip(hosts, counts))
        launcher = dict(plm_rsh_agent=Path(__file__).with_name("enter_host"),
                        plm_rsh_no_tree_spawn=1, oob_tcp_if_include="10.99.0.0/24",
                        if_base_do_not_resolve=1)
        command = [*cluster.head.enter, *before, MPIRUN, "--bind-to", "none", *options,
                   *mca(**launcher | settings), "--host", slots, "-np", self.size, *program]
        told = {"FERRY_TEST_CLUSTER": str(cluster.folder), "FERRY_TEST_STOP": str(self.stop),
                "TMPDIR": str(cluster.folder)}
        with self.out.open("w") as out, self.err.open("w") as err:
            self.mpirun = subprocess.Popen(list(map(str, command)), env={**os.environ, **told},
                                           stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        cluster.jobs.append(self)

    @property
    def stdout(self):
        return self.out.read_text()

    @property
    def stderr(self):
        return without_launcher_noise(self.err.read_text())

    @property
    def returncode(self):
        return self.mpirun.poll()

    def until(self, holds):
        deadline = time.monotonic() + FAR_TOO_LONG
        while True:
            ended = self.returncode is not None
            if holds():
                return
            assert not ended and time.monotonic() < deadline, self.stdout[-2000:] + self.stderr
            time.sleep(0.02)

    def wait(self):
        self.until(lambda: self.returncode is not None)
        return self

    def finish(self, quiet=True):
        """Tells a job that would run for ever to end, and expects success."""
        self.stop.touch()
        assert self.wait().returncode == 0, self.stdout[-2000:] + self.stderr
        assert not (quiet and self.stderr), self.stderr
        return self

    def end(self):
        if self.returncode is None:
            for pid in self.reported("pid").values():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGCONT)
            self.mpirun.terminate()
            self.mpirun.wait()

    # The rest is for programs that keep printing "rank R: name=value...".

    def reported(self, name):
        """The latest value, by rank."""
        found = re.findall(rf"^rank (\d+):.* {name}=(\d+)\s", self.stdout, re.M)
        return {int(rank): int(value) for rank, value in found}

    def total(self, name):
        return sum(self.reported(name).values())

    def running(self):
        """Waits until every rank has done a round with every other."""
        self.until(lambda: sum(map(bool, self.reported("rounds").values())) == self.size)
        return self

    def advances(self, ranks=None):
        """Waits for rounds that have begun since now, and so were not under way or unreported."""
        for _ in range(3):
            before = self.reported("rounds")
            self.until(lambda: all(rounds > before[rank]
                                   for rank, rounds in self.reported("rounds").items()
                                   if ranks is None or rank in ranks))

    def signal(self, rank, number):
        os.kill(self.reported("pid")[rank], number)
