"""Other people's MPI programs, as Debian builds them, over an installed ferry."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from launch import COMPONENTS, mca, mpirun
from printed import carried

pytestmark = [pytest.mark.alone, pytest.mark.heavy]

STOCK = mca(pml="ob1", btl="self,vader")
COARRAYS = next(Path("/usr/lib").glob("*/open-coarrays/openmpi/bin/*-tests"), Path("/missing"))
SOME_COARRAYS = ["atomics", "co_sum_test", "get_array", "send_array", "strided_get", "syncimages"]
# Its first and last images read each other's values, yet synchronise only if they are neighbours.
# So with more than two, its result varies from run to run over any BTL.
BURGERS = "coarray_burgers_pde"
# It writes to its neighbours with no barrier after their static initialisers, which may then
# overwrite that, over any BTL.
UNSYNCHRONISED = "increment_my_neighbor"


@pytest.mark.parametrize("component", COMPONENTS)
def test_netpipes_integrity_check_passes(over, pml, component, tmp_path):
    done = over(component, "-np", 2, "NPopenmpi", "-i", "-n", 20, "-u", 4194304,
                "-o", tmp_path / "out", seconds=280)
    assert (done.stdout + done.stderr).count("Integrity check passed") == 40
    assert carried(done, component, "one-sided") > 100_000_000


@pytest.mark.parametrize("component", COMPONENTS)
def test_hpc_challenge_succeeds(over, pml, component, tmp_path):
    shutil.copy("/usr/share/doc/hpcc/examples/_hpccinf.txt", tmp_path / "hpccinf.txt")
    done = over(component, "-np", 4, "--wdir", tmp_path, "hpcc",
                env={"OPENBLAS_NUM_THREADS": "1"}, seconds=280)
    assert carried(done, component) > 10_000_000
    assert "Success=1" in (tmp_path / "hpccoutf.txt").read_text()


def passes(done):
    return done.returncode == 0 and "Test passed" in done.stdout + done.stderr


@pytest.mark.parametrize("component", COMPONENTS)
def test_some_coarray_programs_pass(over, pml, component):
    for name in SOME_COARRAYS:
        done = over(component, "-np", 4, COARRAYS / name)
        assert passes(done), name
        assert carried(done, component) > 0


@pytest.mark.parametrize("component", COMPONENTS)
def test_a_coarray_solver_gives_the_stock_btls_digits(over, pml, component):
    job = ["-np", 2, COARRAYS / BURGERS]
    stock, done = mpirun(*STOCK, *job), over(component, *job)
    assert passes(done) and carried(done, component) > 0
    assert sorted(done.stdout.splitlines()) == sorted(stock.stdout.splitlines())


@pytest.mark.long
def test_coarray_programs_pass_wherever_they_do_over_the_stock_btls(over, pml):
    def failures(program):
        """None if the stock BTLs do not pass it either."""
        job = ["-np", 2 if program.name == BURGERS else 4, program]
        if not passes(mpirun("--timeout", 15, *STOCK, *job)):
            return None
        runs = {component: over(component, *job) for component in COMPONENTS}
        return [f"{program.name} over {component}:\n{done.stdout}{done.stderr}"
                for component, done in runs.items() if not passes(done)]

    # The rest end ranks on purpose, which takes a fault-tolerant MPI.
    programs = [path for path in sorted(COARRAYS.iterdir())
                if "image_" not in path.name and path.name != UNSYNCHRONISED]
    with ThreadPoolExecutor(3) as pool:
        compared = [found for found in pool.map(failures, programs) if found is not None]
    print(f"{len(compared)} of {len(programs)} programs pass over the stock BTLs")
    assert len(compared) > 50
    assert "".join(sum(compared, [])) == ""
