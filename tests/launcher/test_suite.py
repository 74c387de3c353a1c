"""The ring and one-sided suite, and what it shows of one host's faults."""

import os
import signal
import subprocess

import pytest
from launch import COMPONENTS, MPIRUN, ON_LOOPBACK, mca, mpirun, needs_namespace, run
from printed import counters, expect_pass, says


@pytest.mark.parametrize("ranks", [2, 5, 32])
@pytest.mark.parametrize("component", COMPONENTS)
def test_the_suite_passes_in_silence(suite, component, ranks):
    expect_pass(mpirun("-np", ranks, *mca(btl=f"{component},self"), suite, seconds=280))


def test_the_suite_passes_alone_on_self(suite):
    expect_pass(run(suite, env={"FERRY_MCA_btl": "self"}))


@pytest.mark.long
@pytest.mark.parametrize("component", COMPONENTS)
def test_the_suite_passes_fifty_times_in_a_row_on_32_ranks(suite, component):
    for _ in range(50):
        expect_pass(mpirun("-np", 32, *mca(btl=f"{component},self"), suite, seconds=280))


@pytest.mark.long
def test_transfers_beyond_4_gib_are_right_with_no_second_copy(suite):
    for settings in (mca(btl="sm"), mca(btl="sm", btl_sm_single_copy_mechanism="none"),
                     mca(btl="tcp")):
        expect_pass(mpirun("-np", 2, *settings, suite, "[huge]", seconds=900))


def test_ranks_on_self_sm_and_tcp_share_a_counter_and_report_their_traffic(suite):
    over_tcp = ["-np", 2, "env", "FERRY_MCA_btl=tcp,self", suite]
    done = mpirun(*mca(btl_base_report=1), "-np", 2, suite, ":", *over_tcp)
    assert says(done.stderr, "report", "report-peer")
    report = counters(done)
    assert [report[rank, 0]["component"] for rank in range(4)] == ["self", "sm", "tcp", "tcp"]
    for (rank, peer), counted in report.items():
        assert counted["sent"] == report[peer, rank]["received"]
        assert (counted["resumes"], counted["refused"]) == ("0", "0")
    assert all(int(report[rank, 0]["one-sided"].split("/")[0]) > 400 for rank in range(4))


def test_a_failure_on_any_rank_fails_the_suite(suite):
    done = mpirun("-np", 1, suite, "[ring]", ":", "-np", 1, suite, "[one-sided]")
    assert done.returncode != 0
    assert "failed" in done.stdout


def test_refused_attach_and_membarrier_are_worked_around_quietly(build, suite):
    expect_pass(mpirun("-np", 3, *mca(btl="sm,self"), build / "tests/without_attach", suite))


@needs_namespace
def test_ranks_in_their_own_user_and_pid_namespaces_use_sm_quietly(suite):
    container = ["unshare", "--pid", "--fork", "--mount-proc", "unshare", "--user", "-r"]
    as_first_process = ["sh", "-ec", 'test $$ = 1; exec "$@"', "-"]
    expect_pass(mpirun("-np", 3, *mca(btl="sm,self"), *container, *as_first_process, suite))


@needs_namespace
def test_a_full_dev_shm_does_not_matter(suite):
    tiny = """
        mount -t tmpfs -o size=4k none /dev/shm
        if head -c 8192 /dev/zero >/dev/shm/filler 2>/dev/null; then exit 1; fi
        exec "$@"
    """
    inside = ["unshare", "-m", "sh", "-ec", tiny, "-"]
    expect_pass(mpirun("-np", 3, *mca(btl="sm,self"), *inside, suite))


def test_ranks_that_get_sigkill_hold_no_file_to_leave_behind(ring):
    command = [MPIRUN, "--oversubscribe", "-np", "2", *mca(btl_base_verbose="1"),
               "sh", "-c", 'echo $$; exec "$@"', "-", ring, "--laps", "1000000"]
    with subprocess.Popen(command, env={**os.environ, **ON_LOOPBACK}, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        pids = [int(job.stdout.readline()) for _ in range(2)]
        links = (line for line in job.stderr if "uses sm" in line)
        assert next(links) and next(links)
        shared = [line.split(maxsplit=5)[5].strip() for pid in pids
                  for line in open(f"/proc/{pid}/maps") if line.split()[1].endswith("s")]
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        job.communicate()
    assert {path for path in shared if "pmix" not in path} == {"/memfd:ferry (deleted)"}
    assert not [path for path in shared if os.path.exists(path)]
