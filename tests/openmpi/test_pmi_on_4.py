"""Open MPI 4.1 under a launcher that has no PMIx, as with srun --mpi=pmi2."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from launch import COMPONENTS, run


@pytest.mark.parametrize("component", COMPONENTS)
def test_ranks_find_each_other_through_pmi(prefix, pml, build, programs, tmp_path, component):
    def start(rank):
        env = {
            "FLUX_JOB_ID": "7", "FLUX_PMI_LIBRARY_PATH": str(programs / "file_pmi.so"),
            "PMI_RANK": str(rank), "PMI_SIZE": "3", "OMPI_MCA_mpi_yield_when_idle": "1",
            "OMPI_MCA_btl_ferry_components": f"{component},self",
            "OMPI_MCA_btl_ferry_base_report": "1",
        }
        return run("env", "-C", tmp_path, prefix / "bin/ferry-openmpi", build / "tests/mpi_checks",
                   "datatypes", env=env, seconds=60)

    with ThreadPoolExecutor(3) as pool:
        ranks = list(pool.map(start, range(3)))
    assert ranks[0].stdout == "ok datatypes\n", ranks[0].stderr
    for done in ranks:
        assert done.returncode == 0 and done.stderr.count(f"component={component}") == 2
