"""ferry-report on a stored log of each version of the format, and on logs as they really end up."""

import json
import os
import pty
import re
import subprocess
from pathlib import Path

import pytest
from launch import SOURCE, run

# Three jobs on three hosts. In each, node2's eth1 was pulled once. The first had a reset too.
SAMPLE = Path(__file__).with_name("events_version_1.jsonl")
LINES = SAMPLE.read_text().splitlines()


@pytest.fixture
def program(build):
    return build / "tools/ferry-report"


@pytest.fixture
def report(program, tmp_path):
    def of(content):
        (tmp_path / "log").write_bytes(content if isinstance(content, bytes) else content.encode())
        done = run(program, "--json", tmp_path / "log")
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)

    return of


def line(minute, **fields):
    return json.dumps({
        "version": 1, "time": f"2027-01-02T10:{minute:02}:00.000Z", "event": "resume", "job": "1",
        "rank": 0, "host": "a", "peer": 1, "peer_host": "b", "interface": "eth0",
        "address": "10.0.0.1", "peer_address": "10.0.0.2", "seconds": 5, **fields}) + "\n"


def names(link):
    return [end["host"] for end in link["ends"]]


def test_the_stored_sample_names_the_pulled_cable_first(report):
    found = report(SAMPLE.read_text())
    assert (found["events"], found["skipped"]) == (len(LINES), {"cut_short": 0, "foreign": 0})
    worst = found["links"][0]
    assert worst["ends"] == [{"host": "node2", "interface": "eth1", "address": "10.2.0.2"}]
    assert (worst["outages"], len(worst["jobs"]), len(worst["timeline"])) == (3, 3, 3)
    others = [(names(link), link["outages"]) for link in found["links"][1:]]
    assert others == [(["node1", "node3"], 1)]
    assert found["hosts"][0]["host"] == "node2"


def test_the_docs_have_every_field_and_event_and_show_the_report_of_the_sample(program):
    page = (SOURCE / "docs/sites.md").read_text()
    writer = (SOURCE / "framework/base/event_log.cpp").read_text()
    fields = re.findall(r'^ +(?:const Json line{)?{"(\w+)", ', writer, re.M)
    events = re.findall(r'"(\w+)"', re.search(r"names{(.*?)}", writer, re.S)[1])
    assert set(json.loads(LINES[0])) <= set(fields) and len(events) == 8
    for name in fields + events:
        assert re.search(rf"^\| [^|]*`{name}`", page, re.M), name
    assert run(program, "--timeline", "always", SAMPLE).stdout in page


@pytest.mark.parametrize("shape", [
    lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    lambda text: "".join(f"Jan  2 10:00:00 node program[7]: ferry: {each}\n\n" for each in LINES),
    lambda text: "\n".join(reversed(LINES)),
    lambda text: text.replace('"count":', '"later_field":[1],"count":'),
], ids=["windows", "syslog", "unordered", "later-field"])
def test_a_log_that_has_been_through_other_tools_gives_the_same_report(report, shape):
    assert report(shape(SAMPLE.read_text())) == report(SAMPLE.read_text())


def test_lines_that_are_cut_short_or_not_ferrys_are_counted_and_skipped(report):
    foreign = [b"kernel: eth0 down", b'{"level": "info"}', b"\xff\x00\x00", b"[" * 100_000,
               b'{"a":' + b"[" * 60_000, *(line(1, **odd).encode()[:-1] for odd in [
                   {"version": 2}, {"time": "soon"}, {"seconds": -1}, {"rank": "x"}, {"host": 7}])]
    cut = [LINES[0][:size].encode() for size in (3, 40, len(LINES[0]) - 1)]
    found = report(b"\n".join([*foreign, *cut, SAMPLE.read_bytes(), cut[1]]))
    assert found["skipped"] == {"cut_short": 4, "foreign": len(foreign)}
    assert found["links"] == report(SAMPLE.read_text())["links"]


def test_an_outage_that_many_ranks_of_both_hosts_log_counts_once(report):
    back = dict(host="b", peer_host="a", address="10.0.0.2", peer_address="10.0.0.1")
    log = "".join(line(minute, rank=rank, **way)
                  for minute in (1, 2) for rank in range(4) for way in ({}, back))
    [link] = report(log)["links"]
    assert (names(link), link["outages"], link["seconds"]) == (["a", "b"], 2, 10)
    [link] = report(log + line(1, carrier=False) + line(2, carrier=False))["links"]
    assert names(link) == ["a"]


def test_sums_count_and_a_crashed_peer_blames_no_link(report):
    [link] = report("".join(line(1, rank=rank, count=100, seconds=300) for rank in (0, 1)))["links"]
    assert (link["outages"], link["seconds"]) == (100, 300)
    found = report("".join(line(1, event=event, rank=rank, seconds=None)
                           for event in ("break", "peer_lost") for rank in (0, 2)))
    assert found["links"] == []
    assert [(host["host"], host["lost_ranks"]) for host in found["hosts"]] == [("b", 1)]


def test_a_terminal_gets_a_timeline_and_no_control_character_from_a_log(program, tmp_path):
    (tmp_path / "log").write_text(line(1, host="a\x1b[2J\n", cause="\x07") + line(59))
    assert "over time" not in run(program, tmp_path).stdout
    ours, theirs = pty.openpty()
    subprocess.run([program, tmp_path], stdout=theirs, check=True)
    shown = os.read(ours, 1 << 16).decode()
    assert re.search(r"b \(10\.0\.0\.2\) +1\.{58}1\r", shown)
    assert not re.search(r"[\x00-\x09\x0e-\x1f]", shown)


def test_a_log_that_is_missing_is_named_and_the_others_are_read(program, tmp_path):
    done = run(program, tmp_path / "missing", SAMPLE, "-")
    assert done.returncode == 1 and "missing: No such file or directory" in done.stderr
    assert done.stdout.startswith(f"{len(LINES)} events of 3 jobs")
    assert run(program, tmp_path).stdout == "There are no events.\n"
