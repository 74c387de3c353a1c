"""`compare.py BUILD`: ferry beside UCX's rc_verbs, through Open MPI, in one boot of the guest."""

import subprocess
import sys
import tempfile
from pathlib import Path

from guest import MPIRUN, boot, over_ferry, result

UCX = (f"{MPIRUN} --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self"
       " -x UCX_TLS=rc_verbs,ud_verbs,self -x UCX_NET_DEVICES=rxe0:1"
       " -x UCX_UD_VERBS_ETH_DGID_CHECK=n")


def main(build, folder):
    subprocess.run(["meson", "install", "-C", build, "--no-rebuild", "--destdir", folder / "stage"],
                   check=True, stdout=subprocess.DEVNULL)
    launchers = {"ferry": over_ferry(next(folder.rglob("bin")).parent), "ucx": UCX}
    boot(build, folder, {name: f"{start} -np 2 tests/packets" for name, start in launchers.items()})
    print("| Row | Packets, ferry | Packets, UCX | Time, ferry | Time, UCX |")
    print("|---|---|---|---|---|")
    ours, theirs = (map(str.split, result(folder, name).stdout.splitlines()) for name in launchers)
    for (row, time, packets), (_, their_time, their_packets) in zip(ours, theirs, strict=True):
        print(f"| `{row}` | {packets} | {their_packets} | {time} us | {their_time} us |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).resolve(), Path(scratch))
