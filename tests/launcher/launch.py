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
# The start of a command that may lock only 64 KiB, even as root.
LOCKED = "prlimit --memlock=65536 setpriv --bounding-set=-ipc_lock"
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


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
