"""Using an installed ferry as its docs say to."""

import shlex
from pathlib import Path

from launch import MPIRUN, SOURCE, mca, mpirun, run
from printed import carried, hops

MPI_PROGRAM = """
#include <mpi.h>
int main(void) {
    int sum = 1;
    MPI_Init(0, 0);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return MPI_Finalize() || sum != 2;
}
"""


def succeed(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def pkg_config_for(prefix):
    return {"PKG_CONFIG_PATH": str(next(prefix.rglob("ferry.pc")).parent)}


def over_provider(prefix):
    """The options of docs/libfabric.md, with which the system's mpirun uses ferry's provider."""
    folder = next(prefix.rglob("libferry-fi.so")).parent
    return ["-x", f"FI_PROVIDER_PATH={folder}", "-x", "FI_PROVIDER=ferry",
            "-x", "FI_FERRY_FOR_MPI=1",
            *mca(pml="cm", mtl="ofi", mtl_ofi_provider_include="ferry", btl="self,ofi", osc="^ucx",
                 osc_rdma_acc_use_amo=0, osc_rdma_priority=20)]


def expect_greetings(hello):
    done = mpirun("-np", 3, hello)
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(done.stdout.splitlines()) == [f"rank {rank} says hello" for rank in range(3)]


def expect_programs_to_run(prefix, scratch):
    assert hops(mpirun("-np", 2, prefix / "bin/ferry-ring"), 2) == ["sm"] * 2

    def flags(*question):
        return shlex.split(succeed("pkg-config", *question, env=pkg_config_for(prefix)))

    assert prefix in Path(flags("--variable=libdir", "ferry")[0]).resolve().parents
    succeed("cc", "-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror",
            SOURCE / "docs/examples/hello.c", *flags("--cflags", "--libs", "ferry"),
            f"-Wl,-rpath,{flags('--variable=libdir', 'ferry')[0]}", "-o", scratch / "hello")
    expect_greetings(scratch / "hello")

    (scratch / "sum.c").write_text(MPI_PROGRAM)
    succeed("cc", scratch / "sum.c", *flags("--cflags", "--libs", "ompi-c"), "-o", scratch / "sum")
    done = run(prefix / "bin/ferry-openmpi", MPIRUN, "--oversubscribe", "-np", 2,
               *mca(btl="ferry", btl_ferry_base_report=1), scratch / "sum")
    assert carried(done, "sm") > 0
