"""Runs commands in one boot of the soft-RoCE guest."""

import re
import shlex
import subprocess
from pathlib import Path
from types import SimpleNamespace

MPIRUN = "mpirun.openmpi --oversubscribe --bind-to none"
PACKETS = "$(($(cat /sys/class/infiniband/*/ports/1/hw_counters/sent_pkts | paste -sd+)))"


def boot(build, folder, commands):
    """Each command runs in the build folder. Its results are left in files of its name."""
    lines = [
        f"(before={PACKETS}; cd {shlex.quote(str(build))}; timeout 900 bash -c {shlex.quote(text)};"
        f' echo "ended $? $(({PACKETS} - before))") >{name}.out 2>{name}.err'
        for name, text in commands.items()
    ]
    (folder / "script").write_text("\n".join(lines))
    subprocess.run([Path(__file__).with_name("guest"), folder, folder / "script"], check=True,
                   env={"FERRY_GUEST_CACHE": build.parent / "guest", "PATH": "/usr/bin:/bin"})


def result(folder, name):
    printed = (folder / f"{name}.out").read_text(errors="replace")
    ending = re.search(r"ended (\d+) (\d+)\n$", printed)
    return SimpleNamespace(stdout=printed[:ending.start()], returncode=int(ending[1]),
                           stderr=(folder / f"{name}.err").read_text(errors="replace"),
                           packets=int(ending[2]))


def over_ferry(prefix, components="openib"):
    wrapper = shlex.quote(str(prefix / "bin/ferry-openmpi"))
    return (f"{wrapper} {MPIRUN} --mca btl ferry --mca btl_ferry_components {components},self"
            " --mca btl_ferry_openib_if_include rxe0")
