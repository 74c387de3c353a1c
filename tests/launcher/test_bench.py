"""What the benchmarks print, and the costs that can be counted rather than timed."""

import shlex
from statistics import median

import pytest
from launch import COMPONENTS, MPIRUN, ON_LOOPBACK, mca, mpirun, run
from turns import in_turns

pytestmark = [pytest.mark.alone, pytest.mark.heavy]

FLOW = ["rate_8", *(f"bandwidth_{size}" for size in (4096, 65536, 1048576, 4194304))]
P2P = [*(f"latency_{size}" for size in (8, 1024, 16384, 1048576)), *FLOW]


def names(done):
    assert (done.returncode, done.stderr) == (0, "")
    rows = [line.split() for line in done.stdout.splitlines()]
    assert all(float(value) > 0 for _, value, _ in rows)
    return [name for name, _, _ in rows]


@pytest.fixture
def bench(build):
    return build / "tools/ferry-bench"


@pytest.mark.parametrize("component", COMPONENTS)
def test_the_benchmark_prints_its_rows(bench, component):
    done = mpirun("-np", 2, *mca(btl=component), bench, "p2p", "rma", "overlap", seconds=280)
    assert names(done) == [
        *P2P, "get_8", "fetch_add_8", "allocated_get_8", "allocated_fetch_add_8",
        "wait_after_overlap_4194304", "last_of_burst_8", "worst_last_of_burst_8",
    ]


def test_the_benchmark_checks_its_payloads_in_the_other_patterns(bench):
    parts = ["both", "fresh", "tail", "compute", "exchange", "tagged", "fan-in", "all-to-all",
             "bystanders", "sweep"]
    pauses = [f"after_computing_{microseconds}" for microseconds in (100, 3000, 10000)]
    *rows, step = names(mpirun("-np", 4, bench, *parts, seconds=280))
    assert rows == [
        *(f"both_{name}" for name in FLOW),
        *(f"fresh_latency_{1024 * size}" for size in (1, 16, 64, 256, 1024, 4096)),
        "latency_p50_8", "latency_p99_8",
        *(f"round_trip_{pause}" for pause in pauses),
        *(f"exchange_{row}" for row in (256, 16384, 262144, *pauses)),
        *(f"tagged_{row}" for row in P2P), *(f"tagged_round_trip_{pause}" for pause in pauses),
        *(f"tagged_match_{queue}_{depth}" for queue in ("posted", "unexpected")
          for depth in (64, 1024, 16384)),
        "fan_in_rate_8", "fan_in_bandwidth_4096",
        *(f"all_to_all_{size}" for size in (8, 4096, 32768)),
        "latency_with_idle_peers_0", "latency_with_idle_peers_2",
        *(f"sweep_{size}" for bits in range(3, 22)
          for size in (1 << bits, (1 << bits) + 1, 3 << bits - 1)), "sweep_4194304",
    ]
    assert step.startswith("sweep_most_speedup_at_")


def test_a_part_that_needs_a_crowd_says_so(bench):
    done = mpirun("-np", 2, bench, "fan-in")
    assert done.returncode != 0 and "needs more than 2 ranks" in done.stderr


def test_small_messages_in_shared_memory_cost_no_allocation_and_no_system_call(build):
    done = run(build / "tests/costs")
    assert done.returncode == 0, done.stdout
    *lines, wakeups = done.stdout.splitlines()
    control, *batches = [tuple(map(int, line.split())) for line in lines]
    assert min(control) >= 1
    assert {allocations for allocations, _ in batches} == {0}
    # The first batches may still meet the end of wire-up. The last 20 follow pauses of 3 to 60 ms.
    assert sum(calls == 0 for _, calls in batches) > 0.9 * len(batches)
    assert batches[-20:] == [(0, 0)] * 20
    # A thread that woke each millisecond would count 630. Wire-up leaves a few timers behind.
    assert int(wakeups) < 10


def test_the_progress_threads_seldom_wake_beside_messages_over_tcp(build):
    done = run(build / "tests/costs", "tcp")
    # Two threads that woke every 8 ms would count 500.
    assert done.returncode == 0 and int(done.stdout) < 100


def test_jobs_of_the_mpi_benchmark_take_turns(prefix, build, tmp_path_factory):
    command = shlex.join(map(str, [
        "env", *(f"{name}={value}" for name, value in ON_LOOPBACK.items()),
        prefix / "bin/ferry-openmpi", MPIRUN, "-np", 2, build / "tests/mpi_bench", "rma"]))
    results = in_turns({"one": command, "other": command}, tmp_path_factory.mktemp("t"))
    for rows in results.values():
        assert list(rows) == ["get_8", "fetch_add_8"]
        for row in rows.values():
            assert len(row.times) == 9
            assert row.figure == pytest.approx(median(row.times) * 1e6, rel=1e-3)


def test_the_mpi_benchmark_has_the_same_rows(over, build):
    done = over("sm", "-np", 2, build / "tests/mpi_bench", "p2p", "rma", "overlap")
    assert [line.split()[0] for line in done.stdout.splitlines()] == [
        *P2P, "get_8", "fetch_add_8", "wait_after_overlap_4194304"]
    assert done.returncode == 0
