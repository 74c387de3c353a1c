from functools import partial

import pytest
from cluster import Cluster
from installed import over_provider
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


@pytest.fixture(params=["ferry", "mpi", "provider"])
def any_traffic(request, cluster, build, traffic, prefix):
    """That, and then the like through Open MPI: over ferry's PML, and over its provider."""
    if request.param == "ferry":
        return traffic
    job = partial(Job, cluster, build / "tests/mpi_checks", "traffic", mpi_yield_when_idle=1)
    if request.param == "mpi":
        return partial(job, before=[prefix / "bin/ferry-openmpi"])
    return lambda options=(), **more: job(options=[*over_provider(prefix), *options], **more)
