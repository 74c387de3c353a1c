"""Launchers that do and do not speak PMIx."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from launch import ISOLATED, REAL_ROOT, run
from printed import expect_pass, hops, says

# Debian 13 has prterun. On Debian 12, it is fetched only for the heavy tests.
heavy_if_prterun_is_fetched = (lambda test: test) if shutil.which("prterun") else pytest.mark.heavy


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


@pytest.fixture
def prterun(build):
    found = shutil.which("prterun", path=f"{os.environ['PATH']}:{build.parent}/peers/openmpi5/bin")
    if not (found and ISOLATED):
        pytest.skip("needs a network namespace, and Open MPI 5's prterun or micromamba to fetch it")
    return [found, "--allow-run-as-root", "--map-by", ":oversubscribe"]


def expect_the_programs_to_pass(launcher, build):
    for btl, carrier in [("", "sm"), ("tcp,self", "tcp")]:
        job = [*launcher, "-n", 4, "env", f"FERRY_MCA_btl={btl}"]
        assert hops(run(*job, build / "tools/ferry-ring"), 4) == [carrier] * 4
        expect_pass(run(*job, build / "tools/ferry-suite"))
        done = run(*job, build / "tools/ferry-check")
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        assert re.search(f"{carrier} +within hosts +1 of 1 links work", done.stdout)


@heavy_if_prterun_is_fetched
def test_the_ring_the_suite_and_the_check_pass_under_prterun(build, prterun):
    expect_the_programs_to_pass(prterun, build)


@pytest.mark.heavy
def test_srun_is_refused_without_pmix_and_works_with_it(build, ring, srun):
    done = run(*srun, "-n", 3, ring)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.count("Use: srun --mpi=pmix") == 1
    assert hops(run(*srun, "-n", 1, ring), 1) == ["self"]
    assert says(run(*srun, "-n", 3, build / "tools/ferry-check").stderr, "srun-without-pmix")
    expect_the_programs_to_pass([*srun, "--mpi=pmix"], build)


@pytest.mark.heavy
@pytest.mark.skipif(not shutil.which("mpiexec.hydra"), reason="needs MPICH's mpiexec")
def test_mpichs_mpiexec_is_refused_with_what_to_type(ring):
    done = run("mpiexec.hydra", "-localhost", "127.0.0.1", "-np", 3, ring)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.count("mpirun -np 3 PROGRAM") == 1
    assert says(done.stderr, "launcher-without-pmix")


def test_a_launcher_that_has_gone_is_reported(ring):
    stale = {"PMIX_NAMESPACE": "gone", "PMIX_RANK": "1"}
    done = run(ring, env=stale)
    assert (done.returncode, done.stdout) == (1, "")
    assert says(done.stderr, "modex-failed")
