import pytest
from launch import MPIRUN, mca, run

IS_OPEN_MPI_4 = run("pkg-config", "--modversion", "ompi").stdout.startswith("4.")
collect_ignore_glob = ["*_on_5.py" if IS_OPEN_MPI_4 else "*_on_4.py"]


@pytest.fixture
def programs(build):
    return build / "tests/openmpi"


@pytest.fixture
def job(prefix, tmp_path):
    """Runs mpirun over one of ferry's components, in a folder of its own."""

    def launch(component, *arguments, inside=(), seconds=60, **options):
        settings = mca(btl_ferry_components=f"{component},self", btl_ferry_base_report=1)
        return run(*inside, prefix / "bin/ferry-openmpi", MPIRUN, "--oversubscribe", "--wdir",
                   tmp_path, *settings, *arguments, seconds=seconds, **options)

    return launch


@pytest.fixture
def verdict(tmp_path):
    """What a rank has left behind, of a job that it had to abort."""

    def read(done):
        assert (tmp_path / "verdict").exists(), done.stdout + done.stderr
        return (tmp_path / "verdict").read_text()

    return read
