"""The openib component on a real verbs device. One boot of the guest serves all these tests."""

import json
import os
import re
from functools import partial

import pytest
from guest import MPIRUN, boot, over_ferry, result
from launch import LOCKED, info, mca, mpirun
from nodes import AGENT
from printed import by_name, expect_pass, hops

pytestmark = pytest.mark.alone

ON_RXE0 = "FERRY_MCA_btl_openib_if_include=rxe0"
OPENIB = f"{ON_RXE0} {MPIRUN} --mca btl openib,self"
PMLS = ["ferry", "ob1"]
# Ferry registers four buffers of its own when Open MPI lists its parameters, and again to open.
AT_OPEN = 8
CHECK = "tools/ferry-check --json --deadline 300"
STOP_AND_KILL = f"""
    export FERRY_TEST_STOP=/run/stop
    {OPENIB} --enable-recovery -np 3 tests/traffic survive messages >/run/traffic &
    for rank in 0 1 2; do
        until grep -q "^rank $rank: .* rounds=[1-9]" /run/traffic; do sleep 1; done
    done
    last=$(sed -n 's/^rank 2: pid=\\([0-9]*\\).*/\\1/p' /run/traffic | head -n 1)
    refusals=/sys/class/infiniband/rxe0/ports/1/hw_counters/rcvd_rnr_err
    enough=$(($(cat $refusals) + 200))
    kill -STOP "$last"
    until [ "$(cat $refusals)" -gt $enough ]; do sleep 1; done
    kill -CONT "$last"
    sleep 2; cat /run/traffic
    kill -KILL "$last"
    until grep -q '^rank 0.*lost=1' /run/traffic && grep -q '^rank 1.*lost=1' /run/traffic
    do sleep 1; done
    touch /run/stop; wait; grep closed /run/traffic
"""
COMMANDS = {
    "conformance": f"{ON_RXE0} FERRY_MCA_btl=openib tests/ferry-conformance",
    **{f"ring{n}": f"{OPENIB} -np {n} tools/ferry-ring" for n in (2, 4)},
    **{f"suite{n}": f"{OPENIB} -np {n} tools/ferry-suite" for n in (2, 4)},
    "default": f"FERRY_MCA_btl=^sm {MPIRUN} -np 2 tools/ferry-ring",
    "named": f"{ON_RXE0} FERRY_MCA_btl=^sm {MPIRUN} -np 2 tools/ferry-ring",
    "check": f"{OPENIB} -np 2 {CHECK}",
    "check-locked": f"{ON_RXE0} {LOCKED} {CHECK}",
    "killed": STOP_AND_KILL,
    "locked": f"{ON_RXE0} {LOCKED} tools/ferry-ring",
    "locked-demanded": f"{ON_RXE0} {LOCKED} tools/ferry-ring --mca btl openib,self",
    "scarce": f"{OPENIB} -np 1 tools/ferry-suite : -np 1 sh -c 'ulimit -l 4096;"
              " exec setpriv --bounding-set=-ipc_lock tools/ferry-suite'",
    "hole": "tools/ferry-ring --mca btl openib,self --mca btl_openib_if_include rxe2,mlx5_0"
            " --mca btl_openib_gid_index 1",
    "faults": "tests/rdma_faults",
    "down": "ip link set wire1 down; tools/ferry-ring --mca btl openib,self"
            " --mca btl_openib_if_exclude rxe0,rxe3,rxe4",
}


@pytest.fixture(scope="session")
def ran(build, prefix, tmp_path_factory):
    shared = tmp_path_factory.getbasetemp()
    folder = (shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared) / "guest"
    if not folder.exists():  # These tests run alone, so no other is looking.
        folder.mkdir()
        mpi = f"{over_ferry(prefix)} -np 2 tests/mpi_checks datatypes windows"
        counter = build / "tests/count_registrations.so"
        counted = f"-np 2 env LD_PRELOAD={counter} tests/mpi_checks resend"
        # Open MPI takes these for two nodes, so ferry is ready for RDMA, and finds shared memory.
        nodes = f"--host node1,node2 --mca plm_rsh_agent {AGENT}"
        within = f"{over_ferry(prefix, 'sm,openib')} {nodes}"
        boot(build, folder, {
            "mpi": mpi,
            **{pml: f"{over_ferry(prefix)} --mca pml {pml} {counted} remap" for pml in PMLS},
            **{f"{pml}-within": f"{within} --mca pml {pml} {counted}" for pml in PMLS},
            **COMMANDS})
    return partial(result, folder)


@pytest.mark.parametrize("name", ["conformance", "suite2", "suite4", "scarce"])
def test_a_suite_passes_and_the_device_carries_it(ran, name):
    done = ran(name)
    expect_pass(done)
    assert done.packets > 5_000  # The suite's puts and gets alone fill more.


@pytest.mark.parametrize("name, ranks", [("ring2", 2), ("ring4", 4), ("named", 2)])
def test_the_ring_passes_though_the_hosts_name_leads_to_no_rdma(ran, name, ranks):
    assert hops(ran(name), ranks) == ["openib"] * ranks
    assert ran(name).packets > 50


def test_an_mpi_program_passes(ran):
    done = ran("mpi")
    assert (done.returncode, done.stderr, done.stdout) == (0, "", "ok datatypes\nok windows\n")
    assert done.packets > 100


def test_soft_roce_is_not_used_unasked_and_one_line_says_so(ran):
    assert ran("default").stdout.count("over tcp") == 2
    [line] = ran("default").stderr.splitlines()
    assert "rxe0:1: soft-RoCE is slower than tcp" in line


def registrations(done):
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return [int(count) for count in re.findall(r"registrations (\d+)", done.stdout)]


@pytest.mark.parametrize("pml", PMLS)
def test_a_buffer_is_registered_once_for_200_sends_and_anew_for_each_of_12_mappings(ran, pml):
    assert "ok resend\nok remap\n" in ran(pml).stdout and ran(pml).packets > 200 * 64
    first, second = registrations(ran(pml))
    assert all(AT_OPEN + 12 <= count <= AT_OPEN + 1 + 12 for count in (first, second))


@pytest.mark.parametrize("pml", PMLS)
def test_messages_within_a_host_register_nothing(ran, pml):
    assert registrations(ran(f"{pml}-within")) == [AT_OPEN] * 2


def test_faults_of_queue_pairs_and_of_the_wire_are_survived(ran):
    assert ran("faults").returncode == 0, ran("faults").stdout
    assert "All tests passed" in ran("faults").stdout


def test_a_stopped_receiver_that_runs_out_of_buffers_fails_no_queue_pair(ran):
    assert ran("killed").returncode == 0
    assert set(re.findall(r"lost=\d+ resumes=\d+", ran("killed").stdout)) == {"lost=0 resumes=0"}


def test_a_killed_peer_is_reported_and_the_others_finish(ran):
    assert ran("killed").stdout.count("closed=1") == 2
    assert ran("killed").stderr.count("The peer, rank 2 on guest, is lost") == 2


def test_a_low_limit_on_locked_memory_is_passed_over_or_named(ran):
    assert "ring ok" in ran("locked").stdout and "ulimit -l at 64" in ran("locked").stderr
    assert ran("locked-demanded").returncode != 0
    assert "1728 KiB cannot be locked, with ulimit -l at 64" in ran("locked-demanded").stderr
    assert ran("locked-demanded").stderr.count("cannot be locked") == 1


def test_the_check_measures_openib_and_names_a_low_limit_on_locked_memory(ran):
    report = json.loads(ran("check").stdout)
    assert report["passed"] and ran("check").packets > 20
    assert [(link["component"], link["works"]) for link in report["links"]] == [("openib", True)]
    findings = json.loads(ran("check-locked").stdout)["findings"]
    assert [finding["cause"] for finding in findings] == ["setting", "memlock-limit"]


def test_each_port_that_cannot_be_used_is_named_with_its_reason(ran):
    assert "rxe0:1: not in btl_openib_if_include" in ran("hole").stderr
    assert "rxe2:1: no GID at btl_openib_gid_index" in ran("hole").stderr
    assert "rxe0:1: in btl_openib_if_exclude; rxe1:1: down; rxe2:1: down" in ran("down").stderr


@pytest.fixture
def without_rdma(ring, build):
    entry = by_name(info(build / "tools/ferry-info")["components"])["openib"]
    if entry["used"]:
        pytest.skip("needs a machine without RDMA, or a namespace in which to hide it")
    return ring


def test_without_rdma_a_default_job_says_nothing(without_rdma):
    assert hops(mpirun("-np", 2, without_rdma), 2) == ["sm", "sm"]


def test_without_rdma_asking_for_openib_gives_the_reason_and_what_to_try(without_rdma):
    done = mpirun("-np", 2, *mca(btl="openib,self"), without_rdma)
    assert done.returncode != 0
    assert done.stderr.count("The component openib cannot be used") == 1
    assert all(words in done.stderr for words in ("RDMA", "ibv_devices", "leave btl unset"))


def test_without_rdma_a_setting_for_openib_is_reported(without_rdma):
    done = mpirun("-np", 2, *mca(btl_openib_gid_index=3), without_rdma)
    assert done.returncode == 0
    assert done.stderr.count("has no effect, since openib is not in use") == 1
