"""Runs jobs of mpi_bench together, one timed batch at a time. turns.hpp is the other end."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from stacks import PATIENCE, quoted, started


@dataclass
class Row:
    figure: float
    times: list[float]  # One for each turn. Less is better, whatever the figure's unit.


@dataclass
class Job:
    ranks: list[TextIO]
    rows: dict[str, Row] = field(default_factory=dict)
    times: list[float] = field(default_factory=list)  # Since the last row.

    def read_until_waiting(self) -> bool:
        """False once the job has ended."""
        line = ""
        for rank in self.ranks:
            while (line := rank.readline()) not in ("wait\n", ""):
                name, value = line.split()
                if name == "time":
                    self.times.append(float(value))
                else:
                    self.rows[name] = Row(float(value), self.times)
                    self.times = []
        return line != ""

    def take_turn(self) -> bool:
        for rank in self.ranks:
            print(end="!", file=rank, flush=True)
        return self.read_until_waiting()


@contextmanager
def waiting_job(command: str, address: Path) -> Iterator[Job]:
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(str(address), family=socket.AF_UNIX))
        stack.callback(address.unlink)
        listener.settimeout(PATIENCE)
        stack.enter_context(started(f"TURNS={quoted(address)} {command}"))
        job, size = Job([]), 1
        while len(job.ranks) < size:
            connection = stack.enter_context(listener.accept()[0])
            connection.settimeout(PATIENCE)
            job.ranks.append(stack.enter_context(connection.makefile("rw")))
            size = int(job.ranks[-1].readline())
        job.read_until_waiting()
        yield job


def in_turns(commands: dict[str, str], scratch: Path) -> dict[str, dict[str, Row]]:
    """The order of the jobs is reversed after each round, so that none always follows another."""
    with ExitStack() as stack:
        jobs = {name: stack.enter_context(waiting_job(command, scratch / f"turns{number}"))
                for number, (name, command) in enumerate(commands.items())}
        running = list(jobs.values())
        while running:
            running = [job for job in reversed(running) if job.take_turn()]
    return {name: job.rows for name, job in jobs.items()}
