"""Starts real jobs, kept off the machine's own network."""

import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
MPIRUN = "mpirun.openmpi" if shutil.which("mpirun.openmpi") else "mpirun"
COMPONENTS = ["sm", "tcp"]
ISOLATED = os.environ.get("FERRY_TEST_ISOLATED") == "1"
REAL_ROOT = os.geteuid() == 0 and "4294967295" in Path("/proc/self/uid_map").read_text()
ON_LOOPBACK = {} if ISOLATED else {
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "FERRY_MCA_btl_tcp_if_include": "lo",
}

needs_namespace = pytest.mark.skipif(not ISOLATED, reason="needs a network namespace of its own")


def without_launcher_noise(text):
    """mpirun and its child for a remote host race to set the child's group. The loser says so."""
    return re.sub(r".*Warning: setpgid.*\n", "", text)


def run(*command, env=None, seconds=120):
    """Runs a command to its end. `timeout` ends a launcher gently enough to take its ranks too."""
    done = subprocess.run(
        ["timeout", "--kill-after=5", str(seconds), *map(str, command)],
        env={**os.environ, **ON_LOOPBACK, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode not in (124, 137), f"hung:\n{done.stdout}{done.stderr}"
    done.stderr = without_launcher_noise(done.stderr)
    return done


CATALOGUES = "".join(path.read_text() for path in sorted((SOURCE / "help_text").glob("*.txt")))


def says(text, *topics):
    """Whether the text has each of these entries of the catalogues, with any arguments."""
    def pattern(topic):
        entry = re.search(rf"^\[{topic}\]\n(.*?)(?=^[\[#]|\Z)", CATALOGUES, re.M | re.S)[1]
        return ".*".join(re.escape(words.rstrip()) for words in re.split(r"{\w+}", entry))

    return all(re.search(pattern(topic), text, re.S) for topic in topics)


def mpirun(*arguments, **options):
    if ":" in arguments and run(MPIRUN, *"-np 1 true : -np 1 true".split()).returncode < 0:
        pytest.skip("this mpirun crashes when it is given two programs, as Debian 13's does")
    return run(MPIRUN, "--oversubscribe", *arguments, **options)


def mca(**settings):
    return [word for name, value in settings.items() for word in ("--mca", name, value)]


def info(program, *arguments, env=None):
    done = run(program, "--json", *arguments, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def by_name(entries):
    return {entry["name"]: entry for entry in entries}


def hops(done, ranks):
    """The component of each hop of a ring that must have passed in silence."""
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    lines = done.stdout.splitlines()
    assert sum(line.startswith("ring ok") for line in lines) == 1
    found = sorted((int(w[1]), int(w[4]), w[6]) for w in map(str.split, lines) if w[0] == "rank")
    assert [hop[:2] for hop in found] == [(rank, (rank + 1) % ranks) for rank in range(ranks)]
    return [hop[2] for hop in found]


def expect_pass(done):
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert done.stdout.count("All tests passed") == 1


def counters(done):
    """{(rank, peer): {name: value}} from btl_base_report."""
    assert done.returncode == 0, done.stdout + done.stderr
    return {
        (int(rank), int(peer)): dict(field.split("=") for field in fields.split())
        for rank, lines in re.findall(r"ferry \(rank (\d+) .*\n((?:  .*\n)*)", done.stderr)
        for peer, fields in re.findall(r"rank (\d+): (.*)", lines)
    }


def carried(done, component, field="sent"):
    """The bytes that ferry carried between ranks, all of which must have used the component."""
    between = [counted for (rank, peer), counted in counters(done).items() if rank != peer]
    assert {counted["component"] for counted in between} == {component}
    return sum(int(counted[field].split("/")[1].rstrip("B")) for counted in between)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
