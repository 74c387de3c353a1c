"""Which folder may include which, as docs/architecture.md gives it."""

import graphlib
import os
import re
from pathlib import Path

from launch import SOURCE

LIBRARY = {"base", "help_text"}  # Any folder of the library may use these.
ALLOWED = {
    "help_text": set(),
    "progress": set(),
    "pmix_glue": set(),
    "base": {"help_text", "progress"},
    "mca": LIBRARY,
    "session": LIBRARY,
    "poll": LIBRARY,
    "net": LIBRARY | {"mca"},
    "wireup": LIBRARY | {"net", "mca", "pmix_glue", "progress"},
    "rma": LIBRARY | {"session", "poll"},
    "worker": LIBRARY | {"rma", "session", "poll", "mca", "progress", "wireup"},
    "tagged": LIBRARY | {"worker", "rma", "poll"},
    "api": LIBRARY | {"mca", "net", "wireup", "session", "poll", "rma", "worker", "tagged",
                      "pmix_glue", "progress"},
    "include": set(),
    "adapters": set(),
    "components": set(),
    "tools": set(),
    "tools/check": {"tools", "pmix_glue"},
}
WORKER_SEES_OF_WIREUP = {"commands.hpp", "events.hpp"}


def folder_of(path):
    if path.parts[:2] == ("tools", "check"):
        return "tools/check"
    return path.parts[1] if path.parts[0] == "framework" else path.parts[0]


def includes():
    """(includer, header) for each include between two folders, but for the public headers."""
    tops = ["framework", "components", "tools", "progress", "pmix_glue", "help_text"]
    for source in (path for top in tops for path in (SOURCE / top).rglob("*.[ch]*")):
        for name in re.findall(r'^#include "(.*)"', source.read_text(errors="replace"), re.M):
            beside = Path(os.path.normpath(source.parent / name))
            header = beside.relative_to(SOURCE) if beside.exists() else Path(name)
            includer = source.relative_to(SOURCE)
            if name != "framework/config.hpp" and folder_of(header) != folder_of(includer):
                yield includer, header


def test_the_rules_cover_every_folder_and_have_no_cycle():
    assert {path.name for path in (SOURCE / "framework").iterdir() if path.is_dir()} <= {*ALLOWED}
    graphlib.TopologicalSorter(ALLOWED).prepare()


def test_each_folder_includes_only_what_it_may():
    found = list(includes())
    assert len(found) > 50
    assert [(str(includer), str(header)) for includer, header in found
            if folder_of(header) not in ALLOWED[folder_of(includer)]] == []


def test_the_data_path_sees_only_the_commands_and_events_of_wire_up():
    assert {header.name for includer, header in includes()
            if (folder_of(includer), folder_of(header)) == ("worker", "wireup")
            } == WORKER_SEES_OF_WIREUP
    for name in WORKER_SEES_OF_WIREUP:
        assert '"framework/wireup/' not in (SOURCE / "framework/wireup" / name).read_text()
