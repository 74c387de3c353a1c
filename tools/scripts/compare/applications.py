"""Whole programs, as Debian builds them for Open MPI, with inputs that take a second or two."""

import re
from pathlib import Path

HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")

# Few atoms for each rank, as at the end of a strong-scaling run, where messages matter most.
ARGON = """\
units real
lattice fcc 5.7
region cell block 0 5 0 5 0 5
create_box 1 cell
create_atoms 1 region cell
mass 1 39.95
pair_style lj/cut 7.5
pair_coeff * * 0.238 3.405
velocity all create 110 2027
fix motion all nvt temp 95 95 200
timestep 4
run 15000
"""

# Its arrays are distributed through MPI's windows.
AMMONIA = """\
geometry
 N  0.000  0.000  0.112
 H  0.000  0.938 -0.262
 H  0.812 -0.469 -0.262
 H -0.812 -0.469 -0.262
end
basis spherical
 * library cc-pvdz
end
task ccsd
"""


def hpcc_input(ranks: int) -> str:
    return re.sub(r"^\d+ +Ps$", f"{ranks // 2} Ps", HPCC_INPUT.read_text(), flags=re.MULTILINE)


def applications() -> dict[str, tuple[str, str, str]]:
    """By a name that ends with its ranks: the command, the input's file and the input."""
    return {
        "lammps_2": ("lmp -log none -in argon.in", "argon.in", ARGON),
        "nwchem_2": ("nwchem.openmpi ammonia.nw", "ammonia.nw", AMMONIA),
        "hpcc_2": ("hpcc", "hpccinf.txt", hpcc_input(2)),
        "hpcc_4": ("hpcc", "hpccinf.txt", hpcc_input(4)),
    }
