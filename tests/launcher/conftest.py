import pytest
from launch import MPIRUN, mca, run


@pytest.fixture
def ferry_info(build):
    return build / "tools/ferry-info"


@pytest.fixture
def over(prefix):
    """Runs mpirun over one of ferry's components, with ferry's counters printed at the end."""

    def launch(component, *arguments, inside=(), **options):
        settings = mca(btl_ferry_components=f"{component},self", btl_ferry_base_report=1)
        command = [prefix / "bin/ferry-openmpi", MPIRUN, "--oversubscribe"]
        return run(*inside, *command, *settings, *arguments, **options)

    return launch
