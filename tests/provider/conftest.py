"""The MPIs that run over ferry's provider, and how each is started."""

import fcntl
import shlex
from dataclasses import dataclass
from pathlib import Path

import pytest
from installed import over_provider, succeed
from launch import ISOLATED, MPIRUN, SOURCE, run

FETCHED = [pytest.param(name, marks=pytest.mark.heavy) for name in ("mpich", "intel", "openmpi5")]


@dataclass
class Mpi:
    name: str
    launcher: list
    program: Path

    def __call__(self, component, ranks, *checks, options=(), inside=(), env=None, seconds=120):
        settings = {"FERRY_MCA_btl": f"{component},self", "FERRY_MCA_btl_base_report": "1"}
        return run(*inside, *self.launcher, *options, "-np", ranks, self.program, *checks,
                   env=settings | (env or {}), seconds=seconds)


def compile_once(program, headers, libraries):
    """The workers share the result."""
    with open(program.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            succeed("c++", "-std=c++20", "-O1", "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX",
                    f"-I{SOURCE}", f"-I{SOURCE}/framework/include", f"-I{headers}",
                    SOURCE / "tests/launcher/mpi_checks.cpp", f"-L{libraries}",
                    f"-Wl,-rpath,{libraries}", "-lmpi", "-o", program)
    return program


@pytest.fixture(params=["system", *FETCHED])
def mpi(request, build, prefix, tmp_path_factory):
    name = request.param
    if name == "system":  # Its wrapper would use the PML.
        launcher = [MPIRUN, "--oversubscribe", *over_provider(prefix)]
        return Mpi(name, launcher, build / "tests/mpi_checks")
    root = build.parent / "peers" / name
    if not (root.exists() and ISOLATED):
        pytest.skip("needs a network namespace, and micromamba to fetch this MPI")
    wrapper = "ferry-openmpi" if name == "openmpi5" else "ferry-mpich"
    options = {"mpich": "-localhost 127.0.0.1", "intel": "-localhost 127.0.0.1 -launcher fork",
               "openmpi5": "--map-by :oversubscribe"}[name]
    launcher = [prefix / "bin" / wrapper, root / "bin/mpiexec", *shlex.split(options)]
    if name == "intel":  # As its activation script would.
        launcher[:0] = ["env", f"I_MPI_ROOT={root}", f"FI_PROVIDER_PATH={root}/lib"]
    # Intel's package has no header, and its ABI is MPICH's.
    headers = root.with_name("mpich" if name == "intel" else name) / "include"
    program = tmp_path_factory.getbasetemp().parent / f"mpi_checks_{name}"
    return Mpi(name, launcher, compile_once(program, headers, root / "lib"))
