"""How each MPI library, ferry's own API and UCX's lowest layer are made to do the same work."""

import os
import re
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

Figures = dict[str, float]

MPIRUN = "mpirun.openmpi"
PAIR = "-np 2 --bind-to core"
PATIENCE = 300  # In seconds.


@contextmanager
def started(command: str) -> Iterator[list[str]]:
    """Waits for it at the end, and adds what it has printed to the list.

    However it ends, nothing that it started is left to disturb the next measurement.
    """
    printed: list[str] = []
    with subprocess.Popen(command, shell=True, start_new_session=True, text=True,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT) as job:
        try:
            yield printed
            printed.append(job.communicate(timeout=PATIENCE)[0])
        finally:
            with suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGTERM)
            if not printed:
                print(job.communicate()[0], file=sys.stderr)
    if job.returncode != 0:
        raise SystemExit(f"{printed[0]}Status {job.returncode} from: {command}")


def run(command: str) -> str:
    with started(command) as printed:
        pass
    return printed[0]


def figures(command: str) -> Figures:
    found = re.findall(r"^(\w+) ([\d.e+-]+) \S+$", run(command), re.MULTILINE)
    return {name: float(value) for name, value in found}


def seconds(command: str) -> float:
    start = time.monotonic()
    run(command)
    return time.monotonic() - start


def quoted(path: Path) -> str:
    return shlex.quote(str(path))


@dataclass
class Stacks:
    ferry: Path  # Where it is installed.
    peers: Path  # Holds the prefixes openmpi5, mpich and intel.
    scratch: Path

    def build(self) -> None:
        source = quoted(Path(__file__).with_name("mpi_bench.cpp"))
        flags = {"ompi4": "$(pkg-config --cflags --libs ompi-c)"}
        for name in ("openmpi5", "mpich"):
            prefix = quoted(self.peers / name)
            flags[name] = f"-I{prefix}/include -L{prefix}/lib -Wl,-rpath,{prefix}/lib -lmpi"
        # Its package has no header, and its ABI is MPICH's.
        library = quoted(self.peers / "intel/lib")
        flags["intel"] = (f"-I{quoted(self.peers / 'mpich/include')} -L{library}"
                          f" -Wl,-rpath,{library} -lmpi")
        for name, found in flags.items():
            run(f"c++ -std=c++20 -O2 -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX {source} {found}"
                f" -o {self.program(name)}")

    def program(self, built_for: str) -> str:
        return quoted(self.scratch / built_for)

    def tool(self, name: str) -> str:
        return quoted(self.ferry / "bin" / name)

    def open_mpi_4(self, transport: str, placement: str) -> dict[str, str]:
        """The system's mpirun over ferry and over its own BTLs. A program has yet to be named."""
        own = "--mca btl self,vader"
        if transport == "tcp":
            own = "--mca btl self,tcp --mca btl_tcp_if_include lo --mca osc sm,pt2pt"
        return {
            "ferry": f"FERRY_MCA_btl=self,{transport} {self.tool('ferry-openmpi')} {MPIRUN}"
                     f" {placement}",
            "Open MPI 4": f"{MPIRUN} {placement} --mca pml ob1 {own}",
        }

    def mpi(self, transport: str, placement: str = PAIR) -> dict[str, str]:
        """The commands that run mpi_bench."""
        commands = {name: f"{start} {self.program('ompi4')}"
                    for name, start in self.open_mpi_4(transport, placement).items()}
        five = f"{quoted(self.peers / 'openmpi5/bin/mpirun')} {placement}"
        commands["Open MPI 5"] = (
            f"{five} --mca pml ob1 --mca btl self,{transport} --mca btl_tcp_if_include lo"
            f" --mca osc rdma {self.program('openmpi5')}")
        commands["UCX"] = (
            f"UCX_TLS=self,{transport} {five} --mca pml ucx --mca osc ucx --mca pml_ucx_tls any"
            f" --mca pml_ucx_devices any {self.program('openmpi5')}")
        if placement == PAIR:
            way = "UCX_TLS=self,sm"
            if transport == "tcp":
                way = "MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp FI_TCP_IFACE=lo"
            commands["MPICH"] = (f"{way} {quoted(self.peers / 'mpich/bin/mpiexec')} -np 2"
                                 f" -bind-to core -localhost 127.0.0.1 {self.program('mpich')}")
            commands["Intel MPI"] = f"{self.intel_mpi(transport)} {self.program('intel')}"
        return commands

    def intel_mpi(self, transport: str) -> str:
        root = quoted(self.peers / "intel")
        way = "shm" if transport == "sm" else "ofi I_MPI_SHM=off I_MPI_COLL_INTRANODE=pt2pt"
        return (f"I_MPI_ROOT={root} I_MPI_FABRICS={way} LD_LIBRARY_PATH={root}/lib"
                f" FI_PROVIDER_PATH={root}/lib FI_PROVIDER=tcp FI_TCP_IFACE=lo"
                f" {root}/bin/mpiexec -np 2 -launcher fork -localhost 127.0.0.1")

    def bench(self, transport: str) -> str:
        return f"{MPIRUN} {PAIR} --mca btl self,{transport} {self.tool('ferry-bench')}"

    def uct(self, transport: str) -> Figures:
        path = "-x tcp -d lo -n 100000" if transport == "tcp" else "-x posix -d memory -n 3000000"

        def summary(test: str) -> list[str]:
            program = quoted(self.peers / "openmpi5/bin/ucx_perftest")
            each = f"{program} -p 13400 -t {test} -s 8 {path}"
            listening = "until ss -Hltn | grep -q :13400; do sleep 0.1; done"
            return run(f"{each} -c 0 >/dev/null 2>&1 & {listening};"
                       f" {each} -c 1 -f 127.0.0.1 2>/dev/null && wait").split()

        return {"latency_8": float(summary("am_lat")[-5]),
                "rate_8": float(summary("am_bw")[-1]) / 1e6}
