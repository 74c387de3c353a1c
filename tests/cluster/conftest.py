from functools import partial

import pytest
from cluster import Cluster
from job import Job
from launch import ISOLATED


@pytest.fixture
def cluster(tmp_path_factory):
    if not ISOLATED:
        pytest.skip("needs to make network namespaces")
    with Cluster(tmp_path_factory.mktemp("c")) as made:
        yield made


@pytest.fixture
def traffic(cluster, build):
    """Starts ranks that keep each other busy until the job is told to finish."""
    return partial(Job, cluster, build / "tests/traffic")


@pytest.fixture(params=["ferry", "mpi"])
def any_traffic(request, cluster, build, traffic, prefix):
    """That, and then the like through Open MPI."""
    if request.param == "ferry":
        return traffic
    return partial(Job, cluster, build / "tests/mpi_checks", "traffic",
                   before=[prefix / "bin/ferry-openmpi"], mpi_yield_when_idle=1)
