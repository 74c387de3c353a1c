"""What ferry-check prints on one host, to a file and to a terminal."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
from launch import MPIRUN, ON_LOOPBACK, mca, mpirun, needs_namespace, run


@pytest.fixture
def check(build):
    return build / "tools/ferry-check"


def on_a_terminal(*command, **env):
    ours, theirs = pty.openpty()
    environment = {**os.environ, **ON_LOOPBACK, "TERM": "xterm", "NO_COLOR": "", **env}
    with subprocess.Popen(["timeout", "100", *map(str, command)], env=environment,
                          stdin=subprocess.DEVNULL, stdout=theirs):
        os.close(theirs)
        shown = b""
        with suppress(OSError), open(ours, "rb", buffering=0) as screen:
            while piece := screen.read(4096):
                shown += piece
    return shown.decode()


def test_colour_and_the_bar_are_for_a_terminal_behind_the_launcher(check):
    late = ["sh", "-c", '[ "$PMIX_RANK" = 0 ] || sleep 3; "$@"', "-"]
    job = [MPIRUN, "--oversubscribe", "-np", 2, *late, check]
    shown = on_a_terminal(*job)
    assert "] waiting for all ranks to start" in shown and "\x1b[32m" in shown
    assert shown.count("\x1b[A\x1b[2K") == shown.count("] ") > 0
    for plain in (run(*job).stdout, on_a_terminal(*job, NO_COLOR="1")):
        assert "\x1b" not in plain and "within hosts" in plain
    assert "\x1b[32m" in run(check, "--color", "always").stdout
    assert json.loads(on_a_terminal(*job, "--json"))["passed"]


def test_with_no_launcher_it_says_to_run_on_several_hosts(check):
    done = run(check)
    assert (done.returncode, done.stderr) == (0, "")
    assert "run on several" in done.stdout


def test_ranks_of_one_host_with_no_path_fail_the_check(check):
    done = mpirun("-np", 2, *mca(btl="self"), check)
    assert done.returncode != 0 and "No traffic passes" in done.stdout


def test_a_misspelt_setting_is_reported_once(check):
    done = mpirun("-np", 3, *mca(btl_tcp_if_inclde="lo"), check)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("Did you mean btl_tcp_if_include?") == 1


@needs_namespace
def test_an_odd_host_name_stays_text(check):
    rename = r"""import os, socket, sys
socket.sethostname(b'{0}\033[2J\377"')
os.execv(sys.argv[1], sys.argv[1:])"""
    named = ["unshare", "--uts", sys.executable, "-c", rename, check]
    assert json.loads(run(*named, "--json").stdout)["hosts"][0]["name"] == '{0}\x1b[2J\ufffd"'
    assert "\x1b" not in run(*named).stdout
