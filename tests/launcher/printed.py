"""Reads what ferry and its programs have printed."""

import re

from launch import SOURCE

CATALOGUES = "".join(path.read_text() for path in sorted((SOURCE / "help_text").glob("*.txt")))


def says(text, *topics):
    """Whether the text has each of these entries of the catalogues, with any arguments."""
    def pattern(topic):
        entry = re.search(rf"^\[{topic}\]\n(.*?)(?=^[\[#]|\Z)", CATALOGUES, re.M | re.S)[1]
        plain = ".*".join(re.escape(words.rstrip()) for words in re.split(r"{\w+}", entry))
        # Within Open MPI, parameters are respelt.
        return re.sub(r"\bbtl(?=_|\b)", "btl(?:_ferry|_ferry_components)?", plain)

    return all(re.search(pattern(topic), text, re.S) for topic in topics)


def by_name(entries):
    return {entry["name"]: entry for entry in entries}


def hops(done, ranks):
    """The component of each hop of a ring that must have passed in silence."""
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    lines = done.stdout.splitlines()
    assert sum(line.startswith("ring ok") for line in lines) == 1
    found = sorted((int(w[1]), int(w[4]), w[6]) for w in map(str.split, lines) if w[0] == "rank")
    assert [hop[:2] for hop in found] == [(rank, (rank + 1) % ranks) for rank in range(ranks)]
    return [hop[2] for hop in found]


def expect_pass(done):
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert done.stdout.count("All tests passed") == 1


def expect_ok(done, *names):
    """For the checks of mpi_checks."""
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.split() == [word for name in names for word in ("ok", name)]
    assert re.sub(r"ferry .*Counters at the close.*\n(  rank .*\n)*", "", done.stderr) == ""


def reported(done):
    """((rank, peer), {name: value}) for each line of btl_base_report."""
    assert done.returncode == 0, done.stdout + done.stderr
    return [
        ((int(rank), int(peer)), dict(field.split("=") for field in fields.split()))
        for rank, lines in re.findall(r"ferry \(rank (\d+) .*\n((?:  .*\n)*)", done.stderr)
        for peer, fields in re.findall(r"rank (\d+): (.*)", lines)
    ]


def counters(done):
    return dict(reported(done))


def carried(done, component, field="sent"):
    """The bytes that ferry carried between ranks, all of which must have used the component."""
    between = [counted for (rank, peer), counted in reported(done) if rank != peer]
    assert {counted["component"] for counted in between} == {component}
    return sum(int(counted[field].split("/")[1].rstrip("B")) for counted in between)
