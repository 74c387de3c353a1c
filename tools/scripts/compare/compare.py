"""Measures ferry beside its peers, prints a table for each suite, saves the rows and draws them.

The stacks take turns. How far ferry is ahead of a peer is the median of their ratios in each turn.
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
from applications import applications
from stacks import MPIRUN, PAIR, Figures, Stacks, figures, quoted, seconds
from turns import Row, in_turns

Results = dict[str, dict[str, Row]]  # By stack, with ferry's first, and then by row.
Table = list[dict[str, str]]  # Lines of the data file, by column.

COLUMNS = ["suite", "row", "ferry", "Open MPI 4", "Open MPI 5", "UCX", "MPICH", "Intel MPI",
           "ahead"]
MPI_PARTS = "p2p exchange compute fresh both tail rma"
ROUNDS = 5


def in_rounds(runs: dict[str, Callable[[], Figures]]) -> Results:
    """For programs that cannot pause, a turn is a whole run."""
    found: dict[str, list[Figures]] = {name: [] for name in runs}
    for number in range(ROUNDS):
        for name in list(runs)[::-1 if number % 2 else 1]:
            found[name].append(runs[name]())

    def summary(row: str, values: list[float]) -> Row:
        more_is_better = "rate" in row or "bandwidth" in row
        return Row(median(values), [1 / value if more_is_better else value for value in values])

    return {name: {row: summary(row, [run[row] for run in rounds]) for row in rounds[0]}
            for name, rounds in found.items()}


def mpi_bench(stacks: Stacks, commands: dict[str, str], parts: str) -> Results:
    return in_turns({name: f"{line} {parts}" for name, line in commands.items()}, stacks.scratch)


def through_mpi(transport: str, stacks: Stacks) -> Results:
    return mpi_bench(stacks, stacks.mpi(transport), MPI_PARTS)


def raw(transport: str, stacks: Stacks) -> Results:
    return in_rounds({"ferry": partial(figures, f"{stacks.bench(transport)} p2p"),
                      "UCX": partial(stacks.uct, transport)})


def overlap(stacks: Stacks) -> Results:
    threads = {"ferry": "FERRY_MCA_btl_base_background_handlers",
               "Open MPI 4": "OMPI_MCA_btl_tcp_progress_thread"}
    lines = stacks.mpi("tcp")
    return mpi_bench(stacks, {name: f"{threads[name]}=1 {lines[name]}" for name in threads},
                     "p2p overlap")


def crowded(stacks: Stacks) -> Results:
    lines = stacks.mpi("sm", "-np 8 --host localhost:8 --bind-to none --mca mpi_yield_when_idle 0")
    return in_rounds({name: partial(figures, f"taskset -c 0,1 env {line} allreduce")
                      for name, line in lines.items()})


def whole_programs(transport: str, stacks: Stacks) -> Results:
    def measure(stack: str) -> Figures:
        found: Figures = {}
        for row, (command, file, text) in applications().items():
            placement = PAIR if row.endswith("_2") else "-np 4 --oversubscribe"
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, file).write_text(text)
                found[row] = seconds(
                    f"OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1"
                    f" {stacks.open_mpi_4(transport, placement)[stack]}"
                    f" --wdir {quoted(Path(folder))} {command}")
        return found

    return in_rounds({stack: partial(measure, stack) for stack in ("ferry", "Open MPI 4")})


def start_up(stacks: Stacks) -> Results:
    crowd = "-np 64 --oversubscribe"

    def measure(stack: str) -> Figures:
        own = whole = seconds(f"{stacks.open_mpi_4('sm', crowd)[stack]} {stacks.program('ompi4')}")
        if stack == "ferry":
            own = seconds(f"{MPIRUN} {crowd} {stacks.tool('ferry-ring')} --laps 1")
        return {"mpi_init_64": whole, "own_start_64": own}

    return in_rounds({stack: partial(measure, stack) for stack in ("ferry", "Open MPI 4")})


SUITES: dict[str, tuple[str, Callable[[Stacks], Results]]] = {
    "sm": ("Shared memory, through MPI", partial(through_mpi, "sm")),
    "tcp": ("TCP, through MPI", partial(through_mpi, "tcp")),
    "apps-sm": ("Applications over shared memory", partial(whole_programs, "sm")),
    "apps-tcp": ("Applications over TCP", partial(whole_programs, "tcp")),
    "overlap": ("TCP, with a progress thread", overlap),
    "crowded": ("Eight ranks on two cores", crowded),
    "start": ("Starting a job", start_up),
    "raw-sm": ("Shared memory, without MPI", partial(raw, "sm")),
    "raw-tcp": ("TCP, without MPI", partial(raw, "tcp")),
}


def compare(title: str, results: Results) -> Table:
    """Prints and returns the figures, with how far ferry is ahead of the best of the others."""
    print(f"\n### {title}\n\n| Row | {' | '.join(results)} | Ahead |")
    print(f"{'|---' * (len(results) + 2)}|")
    lines = []
    for name in list(results.values())[-1]:
        ferry, *peers = (rows[name] for rows in results.values())
        ahead = min(
            median(theirs / ours for theirs, ours in zip(peer.times, ferry.times, strict=True))
            for peer in peers)
        shown = [f"{float(f'{row.figure:.3g}'):g}" for row in (ferry, *peers)]
        print(f"| `{name}` | {' | '.join(shown)} | {ahead:.2f} |", flush=True)
        lines.append({"suite": title, "row": name, **dict(zip(results, shown)),
                      "ahead": f"{ahead:.2f}"})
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
        lines = [line for title, measure in chosen for line in compare(title, measure(stacks))]
    save(lines, arguments.chart)
    print(f"\nThe chart is {arguments.chart}, with its rows beside it", file=sys.stderr)


if __name__ == "__main__":
    main()
