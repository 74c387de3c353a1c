"""Launchers that do and do not speak PMIx."""

import contextlib
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from launch import ISOLATED, REAL_ROOT, hops, run


@pytest.fixture
def srun():
    """A one-node cluster. Yields the command that runs srun on it."""
    if not (ISOLATED and REAL_ROOT and shutil.which("slurmd")):
        pytest.skip("needs Slurm, root and a network namespace")
    host = socket.gethostname().split(".")[0]
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as daemons:
        home = Path(name)
        home.chmod(0o755)
        (home / "slurm.conf").write_text(f"""
            ClusterName=test
            SlurmctldHost={host}(127.0.0.1)
            SlurmUser=root
            AuthInfo=socket={home}/munge.sock
            StateSaveLocation={home}/state
            SlurmdSpoolDir={home}/spool
            SlurmctldPidFile={home}/ctld.pid
            SlurmdPidFile={home}/d.pid
            ProctrackType=proctrack/pgid
            SlurmdParameters=config_overrides
            NodeName={host} NodeAddr=127.0.0.1 CPUs=8
            PartitionName=p Nodes=ALL Default=YES
        """)
        inside = ["env", f"SLURM_CONF={home}/slurm.conf"]

        def start(*command, **options):
            process = subprocess.Popen([*inside, *command], stderr=subprocess.DEVNULL, **options)
            daemons.callback(process.communicate)
            daemons.callback(process.kill)
            return process

        def wait_for(condition):
            deadline = time.monotonic() + 90
            while not condition():
                assert time.monotonic() < deadline, "Slurm did not start"
                time.sleep(0.1)

        for folder in ("state", "spool"):
            (home / folder).mkdir()
        assert run("mungekey", "-c", "-k", home / "key").returncode == 0
        start("munged", "-F", "-f", f"--key-file={home}/key", f"--socket={home}/munge.sock",
              f"--pid-file={home}/m.pid", f"--seed-file={home}/seed")
        wait_for((home / "munge.sock").exists)
        # Slurm's resolver ignores a family that has no address but 127.0.0.1.
        network = "ip link set lo up; ip address add 127.0.0.2/8 dev lo; echo; exec sleep 900"
        holder = start("unshare", "--net", "sh", "-ec", network, stdout=subprocess.PIPE)
        assert holder.stdout.readline()
        inside += ["nsenter", "--net", f"--target={holder.pid}"]
        start("slurmctld", "-D")
        start("slurmd", "-D")
        wait_for(lambda: run(*inside, "sinfo", "-h", "-o", "%t").stdout.strip() == "idle")
        yield [*inside, "srun"]


def test_srun_is_refused_without_pmix_and_works_with_it(ring, srun):
    done = run(*srun, "-n", 3, ring)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.count("Use: srun --mpi=pmix") == 1
    assert hops(run(*srun, "-n", 1, ring), 1) == ["self"]
    assert hops(run(*srun, "--mpi=pmix", "-n", 3, ring), 3) == ["sm"] * 3


@pytest.mark.skipif(not shutil.which("mpiexec.hydra"), reason="needs MPICH's mpiexec")
def test_mpichs_mpiexec_is_refused_with_what_to_type(ring):
    done = run("mpiexec.hydra", "-localhost", "127.0.0.1", "-np", 3, ring)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.count("mpirun -np 3 PROGRAM") == 1


def test_a_launcher_that_has_gone_is_reported(ring):
    stale = {"PMIX_NAMESPACE": "gone", "PMIX_RANK": "1"}
    done = run(ring, env=stale)
    assert (done.returncode, done.stdout) == (1, "")
    assert "cannot join its job" in done.stderr
