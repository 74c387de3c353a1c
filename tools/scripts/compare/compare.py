"""Measures ferry beside its peers, prints a table for each suite, saves the rows and draws them.

The stacks take turns, round after round, and a figure is the median over the rounds. Where it is
known how far apart the two cores were, only figures from a like distance are compared.
"""

import argparse
import csv
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import chart
from stacks import MPIRUN, PAIR, Rows, Stacks, quoted, rows, seconds

Runs = dict[str, Callable[[], Rows]]
Table = list[dict[str, str]]  # Lines of the data file, by column.

COLUMNS = ["suite", "row", "ferry", "Open MPI 4", "Open MPI 5", "UCX", "MPICH", "ahead",
           "crossing_ns"]
LIKE = 1.7  # Crossings within a shared cache differ by less, and those between two by more.
OTHER_PARTS = "both fresh tail compute"
HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")


def each(commands: dict[str, str], parts: str) -> Runs:
    return {name: partial(rows, f"{command} {parts}") for name, command in commands.items()}


def through_mpi(transport: str, parts: str, stacks: Stacks) -> Runs:
    watched = f"CROSSING={quoted(stacks.scratch / 'crossing')}"
    return each({name: f"{watched} {line}" for name, line in stacks.mpi(transport).items()}, parts)


def more_is_better(row: str) -> bool:
    return "rate" in row or "bandwidth" in row


def best_of_four(run: Callable[[], Rows]) -> Rows:
    """Where no crossing can be timed, this most likely has the cores at their nearest."""
    found = [run() for _ in range(4)]
    return {row: (max if more_is_better(row) else min)(one[row] for one in found)
            for row in found[0]}


def raw(transport: str, stacks: Stacks) -> Runs:
    runs = each({"ferry": stacks.bench(transport)}, "p2p")
    runs["UCX"] = partial(stacks.uct, transport)
    if transport != "sm":
        return runs
    return {name: partial(best_of_four, run) for name, run in runs.items()}


def overlap(stacks: Stacks) -> Runs:
    threads = {"ferry": "FERRY_MCA_btl_base_background_handlers",
               "Open MPI 4": "OMPI_MCA_btl_tcp_progress_thread"}
    commands = stacks.mpi("tcp")
    return each({name: f"{threads[name]}=1 {commands[name]}" for name in threads}, "p2p overlap")


def crowded(stacks: Stacks) -> Runs:
    unaware = "-np 8 --host localhost:8 --bind-to none --mca mpi_yield_when_idle 0"
    commands = stacks.mpi("sm", unaware)
    return each({name: f"taskset -c 0,1 env {commands[name]}" for name in commands}, "allreduce")


def jobs(stacks: Stacks) -> Runs:
    """Whole jobs, by the clock on the wall."""
    lines = HPCC_INPUT.read_text().splitlines(keepends=True)
    for ranks in (2, 4):
        folder = stacks.scratch / f"hpcc{ranks}"
        folder.mkdir(exist_ok=True)
        grid = [f"{ranks // 2} Ps\n" if line.split()[1:] == ["Ps"] else line for line in lines]
        (folder / "hpccinf.txt").write_text("".join(grid))

    def measure(name: str) -> Rows:
        def start(placement: str) -> str:
            return stacks.open_mpi_4("sm", placement)[name]

        crowd = "-np 64 --oversubscribe"
        found = seconds("mpi_init_64", f"{start(crowd)} {stacks.program('ompi4')}")
        found["own_start_64"] = found["mpi_init_64"]
        if name == "ferry":
            ring = f"{stacks.tool('ferry-ring')} --laps 1"
            found |= seconds("own_start_64", f"{MPIRUN} {crowd} {ring}")
        for ranks, placement in {2: PAIR, 4: "-np 4 --oversubscribe"}.items():
            folder = quoted(stacks.scratch / f"hpcc{ranks}")
            found |= seconds(f"hpcc_{ranks}",
                             f"OPENBLAS_NUM_THREADS=1 {start(placement)} --wdir {folder} hpcc")
        return found

    return {name: partial(measure, name) for name in ("ferry", "Open MPI 4")}


SUITES: dict[str, tuple[str, Callable[[Stacks], Runs]]] = {
    "sm": ("Shared memory, through MPI", partial(through_mpi, "sm", "p2p rma")),
    "tcp": ("TCP, through MPI", partial(through_mpi, "tcp", "p2p rma")),
    "sm-more": ("Shared memory, other patterns", partial(through_mpi, "sm", OTHER_PARTS)),
    "tcp-more": ("TCP, other patterns", partial(through_mpi, "tcp", OTHER_PARTS)),
    "raw-sm": ("Shared memory, without MPI", partial(raw, "sm")),
    "raw-tcp": ("TCP, without MPI", partial(raw, "tcp")),
    "overlap": ("TCP, with a progress thread", overlap),
    "crowded": ("Eight ranks on two cores", crowded),
    "jobs": ("Whole jobs", jobs),
}


def at_one_distance(row: str, results: dict[str, list[Rows]]) -> tuple[float, list[list[float]]]:
    """The crossing at which the stacks have most figures, or 0 if unknown, and those figures."""
    def figures(crossing: float) -> list[list[float]]:
        return [[run[row] for run in runs if all(
            crossing / LIKE <= run.get(f"{when}_{row}", 0) <= crossing * LIKE
            for when in ("before", "after"))] for runs in results.values()]

    crossings = (run.get(f"after_{row}", 0) for runs in results.values() for run in runs)
    best = max(crossings, key=lambda crossing: sorted(map(len, figures(crossing))))
    return best, figures(best)


def compare(title: str, runs: Runs, rounds: int) -> Table:
    """Prints and returns the figures, with how far ferry is ahead of the best of the others."""
    results: dict[str, list[Rows]] = {name: [] for name in runs}
    wanted = set(runs)
    for done in range(1, 4 * rounds + 1):
        for name in (name for name in runs if name in wanted):
            results[name].append(runs[name]())
        table = {row: at_one_distance(row, results) for row in results[list(runs)[-1]][0]
                 if not row.startswith(("before_", "after_"))}
        if done >= rounds:  # Then only those that lack a figure run again.
            wanted = {name for _, found in table.values()
                      for name, values in zip(runs, found) if not values}

    print(f"\n### {title}\n\n| Row | {' | '.join(runs)} | Ahead | Crossing |")
    print(f"{'|---' * (len(runs) + 3)}|")
    lines = []
    for row, (crossing, found) in table.items():
        if not all(found):
            print(f"| `{row}` | no figures from a like distance |")
            continue
        ferry, *others = (median(values) for values in found)
        ahead = ferry / max(others) if more_is_better(row) else min(others) / ferry
        figures = [f"{float(f'{figure:.3g}'):g}" for figure in (ferry, *others)]
        distance = f"{crossing:.0f} ns" if crossing else "-"
        print(f"| `{row}` | {' | '.join(figures)} | {ahead:.2f} | {distance} |", flush=True)
        lines.append({"suite": title, "row": row, **dict(zip(runs, figures)),
                      "ahead": f"{ahead:.2f}",
                      "crossing_ns": f"{crossing:.0f}" if crossing else ""})
    return lines


def save(lines: Table, drawing: Path) -> None:
    """Writes the data file beside the chart, and then draws the chart from that file."""
    data = drawing.with_suffix(".csv")
    with data.open("w", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(lines)
    drawing.write_text(chart.draw(chart.read(data)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev compare", description=__doc__)
    parser.add_argument("--ferry", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--peers", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=3, metavar="N")
    parser.add_argument("--chart", type=Path, default=Path("build/comparison.svg"),
                        help="where to draw; the rows go beside it, in a .csv file")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")

    with tempfile.TemporaryDirectory() as scratch:
        stacks = Stacks(arguments.ferry.resolve(), arguments.peers.resolve(), Path(scratch))
        stacks.build()
        chosen = (SUITES[name] for name in arguments.suites or SUITES)
        lines = [line for title, plan in chosen
                 for line in compare(title, plan(stacks), arguments.rounds)]
    save(lines, arguments.chart)
    print(f"\nThe chart is {arguments.chart}, with its rows beside it", file=sys.stderr)


if __name__ == "__main__":
    main()
