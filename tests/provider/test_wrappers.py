"""What the wrappers say and export, for an MPI that can or cannot load the provider."""

import shutil

import pytest
from launch import MPIRUN, run


def variables(done):
    assert done.returncode == 0, done.stderr
    return dict(line.split("=", 1) for line in done.stdout.splitlines() if "=" in line)


@pytest.fixture
def other_open_mpi(tmp_path):
    """Makes the launcher of an Open MPI 3, whose ompi_info lists these components."""
    def make(components):
        scripts = {"mpirun": '[ "$1" != --version ] || exec echo "mpirun (Open MPI) 3.1.6"\n"$@"',
                   "ompi_info": "\n".join(f"echo mca:{each}:version" for each in components)}
        for name, script in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        return tmp_path / "mpirun"

    return make


def test_another_open_mpi_is_given_the_provider_and_not_the_plugins(prefix, other_open_mpi):
    done = run(prefix / "bin/ferry-openmpi", other_open_mpi(["btl:tcp", "mtl:ofi"]), "env")
    exported = variables(done)
    assert (exported["OMPI_MCA_pml"], exported["FI_PROVIDER"], done.stderr) == ("cm", "ferry", "")
    assert "OMPI_MCA_mca_base_component_path" not in exported


def test_another_open_mpi_without_mtl_ofi_is_named_and_left_as_it_is(prefix, other_open_mpi):
    done = run(prefix / "bin/ferry-openmpi", other_open_mpi(["btl:tcp"]), "env")
    [line] = done.stderr.splitlines()
    assert "belongs to Open MPI 3.1.6, whose own transports" in line and "no mtl/ofi" in line
    assert not {"OMPI_MCA_btl", "FI_PROVIDER"} & set(variables(done))


def test_ferry_mpich_sends_open_mpi_to_the_other_wrapper(prefix):
    done = run(prefix / "bin/ferry-mpich", MPIRUN, "-np", 1, "env")
    [line] = done.stderr.splitlines()
    assert line.endswith("use ferry-openmpi for it.") and "FI_PROVIDER" not in variables(done)


@pytest.mark.heavy
@pytest.mark.skipif(not shutil.which("mpiexec.hydra"), reason="needs Debian's MPICH")
def test_an_mpich_without_libfabric_runs_with_one_line_that_says_so(prefix):
    done = run(prefix / "bin/ferry-mpich", "mpiexec.hydra", "-localhost", "127.0.0.1", "-np", 1,
               "mpichversion")
    [line] = done.stderr.splitlines()
    assert line.startswith("ferry-mpich: mpichversion belongs to") and "without libfabric" in line
    assert (done.returncode, done.stdout[:13]) == (0, "MPICH Version")


def test_a_ferry_mpich_without_its_provider_says_so_and_runs_the_command(prefix, tmp_path):
    done = run(shutil.copy(prefix / "bin/ferry-mpich", tmp_path), "env")
    [line] = done.stderr.splitlines()
    assert "its plugin is not installed on" in line and "FI_PROVIDER" not in variables(done)


@pytest.mark.parametrize("wrapper", ["ferry-mpich", "ferry-openmpi"])
def test_the_users_variables_reach_the_job_unchanged(prefix, wrapper):
    own = {name: "mine" for name in "mpi version file word library libraries program".split()}
    exported = variables(run(prefix / "bin" / wrapper, "env", env=own | {"FI_PROVIDER_PATH": "/a"}))
    assert own.items() <= exported.items() and exported["FI_PROVIDER_PATH"].endswith("/a")


def test_the_provider_is_installed_where_libfabric_does_not_look(prefix):
    [provider] = prefix.rglob("*fi.so")
    assert provider.parts[-3:] == ("ferry", "libfabric", "libferry-fi.so")
