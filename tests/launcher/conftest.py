import pytest
from launch import MPIRUN, mca, run


@pytest.fixture
def ring(build):
    return build / "tools/ferry-ring"


@pytest.fixture
def ferry_info(build):
    return build / "tools/ferry-info"


@pytest.fixture(scope="session")
def prefix(build, tmp_path_factory):
    """An installation that has been moved away from where it was meant to be."""
    stage = tmp_path_factory.mktemp("stage")
    done = run("meson", "install", "-C", build, "--no-rebuild", "--destdir", stage)
    assert done.returncode == 0, done.stdout
    return next(stage.rglob("bin")).parent.rename(tmp_path_factory.mktemp("moved") / "any prefix")


@pytest.fixture
def over(prefix):
    """Runs mpirun over one of ferry's components, with ferry's counters printed at the end."""

    def launch(component, *arguments, inside=(), **options):
        settings = mca(btl_ferry_components=f"{component},self", btl_ferry_base_report=1)
        command = [prefix / "bin/ferry-openmpi", MPIRUN, "--oversubscribe"]
        return run(*inside, *command, *settings, *arguments, **options)

    return launch
