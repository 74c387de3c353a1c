import os
import re

import pytest
from launch import mca, mpirun, needs_namespace, run
from printed import hops, says


@pytest.mark.parametrize("ranks", [1, 2, 32])
@pytest.mark.parametrize(
    "btl, carrier", [("", "sm"), ("tcp,self", "tcp"), ("sm,self", "sm"), ("^sm", "tcp")]
)
def test_the_ring_passes_over_the_selected_component(ring, ranks, btl, carrier):
    done = mpirun("-np", ranks, *(mca(btl=btl) if btl else []), ring)
    assert hops(done, ranks) == [carrier if ranks > 1 else "self"] * ranks


def test_the_ring_passes_with_no_launcher(ring):
    assert hops(run(ring), 1) == ["self"]


def test_a_launch_line_written_for_open_mpi_works_in_silence(ring):
    done = mpirun("-np", 4, *mca(btl="vader,tcp,self", btl_tcp_progress_thread=1), ring)
    assert hops(done, 4) == ["sm"] * 4


def test_a_launcher_may_offer_a_null_topology(ring, build):
    done = mpirun("-np", 1, "env", f"LD_PRELOAD={build}/tests/null_topology.so", ring)
    assert (done.returncode, done.stderr) == (0, "gave a null topology\n")


def test_priority_decides_between_components(ring):
    assert hops(mpirun("-np", 2, *mca(btl_tcp_priority=99), ring), 2) == ["tcp"] * 2


def test_self_alone_fails_without_waiting_and_says_why(ring):
    done = mpirun("-np", 2, *mca(btl="self", btl_base_connect_timeout=10000), ring)
    assert done.returncode != 0
    assert re.search(r"The peer, rank \d on \S+, is unreachable: no component", done.stderr)
    assert says(done.stderr, "no-shared-component", "rank", "on-host")
    assert 'btl = "self" (set by mpirun --mca' in done.stderr


def test_a_rank_without_self_is_told_to_add_it(ring):
    done = run(ring, *mca(btl="tcp"))
    assert done.returncode == 1
    assert says(done.stderr, "self-unreachable")


@pytest.mark.parametrize(
    "first, second, shared", [("sm,tcp", "tcp,self", "tcp"), ("^tcp", "sm,tcp,self", "sm")]
)
def test_ranks_with_different_selections_meet_on_what_they_share(ring, first, second, shared):
    done = mpirun("-np", 1, ring, *mca(btl=first), ":", "-np", 1, ring, *mca(btl=second))
    assert hops(done, 2) == [shared] * 2


def test_a_rank_that_starts_late_is_waited_for_with_no_fence(ring):
    done = mpirun("-np", 2, ring, ":", "-np", 1, "sh", "-c", f"sleep 3; exec '{ring}'")
    assert hops(done, 3) == ["sm"] * 3


def test_a_rank_that_never_opens_is_reported_at_the_deadline(ring):
    done = mpirun("-np", 1, ring, *mca(btl_base_connect_timeout=1), ":", "-np", 1, "sleep", 1000)
    assert done.returncode != 0
    assert says(done.stderr, "no-record")
    assert "rank 1, is unreachable: it has published no addresses in 1." in done.stderr


def test_a_wrong_byte_fails_the_ring(build, ring):
    done = mpirun("-np", 1, ring, ":", "-np", 1, build / "tests/spoiler")
    assert done.returncode != 0
    assert "rank 0 got a wrong byte" in done.stderr
    assert "ring ok" not in done.stdout


@needs_namespace
@pytest.mark.parametrize("subnet, dialed", [("127.0.0.0/8", "127.0.0.1"), ("::1/128", "::1")])
def test_each_address_family_works_alone(ring, ferry_info, subnet, dialed):
    settings = mca(btl="tcp,self", btl_tcp_if_include=subnet, btl_tcp_source_check="strict")
    assert hops(mpirun("-np", 3, *settings, ring), 3) == ["tcp"] * 3
    used = re.findall(r"lo +(\S+)/\d+ +loopback$", run(ferry_info, *settings).stdout, re.M)
    assert used == [dialed]


def test_eight_ranks_that_share_two_cores_notice_that_unasked(ring):
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    options = ["--host", "localhost:8", "--bind-to", "none", *mca(btl_base_verbose=1)]
    done = mpirun("-np", 8, *options, "taskset", "-c", cores, ring, "--laps", 200)
    assert done.returncode == 0
    assert says(done.stderr, "crowded")
    assert done.stderr.count("so polling yields") == 8


@needs_namespace
def test_ranks_over_their_quota_notice_that_unasked(ring):
    quota = (
        "mount -t tmpfs none /sys/fs/cgroup; echo 150000 100000 >/sys/fs/cgroup/cpu.max;"
        'echo 0::/ >/sys/fs/cgroup/own; mount --bind /sys/fs/cgroup/own /proc/$$/cgroup; exec "$@"'
    )
    inside = ["unshare", "-m", "sh", "-ec", quota, "-"]
    done = mpirun("-np", 2, *mca(btl_base_verbose=1), *inside, ring)
    assert done.returncode == 0, done.stderr
    assert says(done.stderr, "over-quota")
    assert done.stderr.count("2 ranks on this host have a quota of 1.5 cores") == 2


def test_the_report_sums_up_a_rank_and_lists_its_peers_only_if_they_are_few(ring):
    summary = r"close: strangers=0 peers=sm:2 sent=(\d+)/(\d+)B received=\1/\2B .* resumes=0"
    for most, listed in [(2, 2), (1, 0)]:
        done = mpirun("-np", 3, *mca(btl_base_report=1, btl_base_report_peers=most), ring)
        assert len(re.findall(summary, done.stderr)) == 3
        assert len(done.stderr.splitlines()) == 3 * (1 + listed)
