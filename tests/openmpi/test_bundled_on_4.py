"""conda-forge's Open MPI 4.1, which has CUDA support and a PMIx 3 of its own."""

import re

import pytest
from gpu import DEVICE_BYTES
from launch import COMPONENTS, mca, run
from printed import carried

pytestmark = pytest.mark.heavy


@pytest.fixture
def bundled(build, programs):
    """Runs two ranks, with the BTL of a folder, and the fake GPU as CUDA's driver."""
    home = (build.parent / "peers/openmpi4").resolve()
    if not home.exists():
        pytest.skip("needs micromamba to fetch conda-forge's Open MPI 4.1")

    def launch(component, *command, plugins=programs / "cuda", btl="ferry"):
        settings = mca(mca_base_component_path=f"{plugins}:{home}/lib/openmpi", btl=btl, pml="ob1",
                       opal_cuda_support=1, btl_ferry_components=f"{component},self",
                       btl_ferry_base_report=1)
        libraries = [f"LD_LIBRARY_PATH={home}/lib:{programs}", "LD_PRELOAD=libmca_common_cuda.so"]
        return run(home / "bin/mpirun", "--oversubscribe", "-np", 2, *settings, "env", *libraries,
                   *command, seconds=60)

    return launch


def test_no_second_pmix_is_loaded(bundled, build):
    done = bundled("sm", "LD_DEBUG=files", build / "tests/mpi_checks", "datatypes")
    assert done.stdout == "ok datatypes\n"
    loaded = " ".join(re.findall(r"calling init: (.*)", done.stderr))
    assert "libferry" in loaded and "libpmix" not in loaded


def test_ranks_and_their_children_find_each_other_through_the_bundled_pmix(bundled, build):
    done = bundled("tcp", build / "tests/mpi_checks", "datatypes", "spawn")
    assert done.stdout == "ok datatypes\nok spawn\n", done.stderr
    assert carried(done, "tcp") > 0


@pytest.mark.parametrize("check", DEVICE_BYTES)
@pytest.mark.parametrize("component", COMPONENTS)
def test_device_memory_is_staged_through_the_host(bundled, programs, component, check):
    done = bundled(component, programs / "devices", check)
    assert carried(done, component) > 0
    assert int(done.stdout) == DEVICE_BYTES[check]


def test_a_window_of_device_memory_is_refused_at_once(bundled, programs):
    done = bundled("sm", programs / "devices", "attach")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "A window cannot be made of GPU memory" in done.stderr


def test_a_plugin_that_was_built_without_cuda_declines(bundled, build):
    done = bundled("sm", build / "tests/mpi_checks", "datatypes",
                   plugins=build / "framework/adapters/openmpi",
                   btl="^tcp,openib,smcuda")
    assert done.stdout == "ok datatypes\n", done.stderr
    assert done.stderr.count("whose opal_convertor_t has") == 1
