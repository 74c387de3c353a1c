"""Runs clang-tidy on all that a build folder compiles.

Most of clang-tidy's time goes on the standard headers, again for each file. So the files of one
folder and target are checked as one unit, and their private names must not clash.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# The analyzer follows each function for this many steps. Ten times as many take ten times as long.
EXTRA = ["-w", "-Xclang", "-analyzer-config", "-Xclang", "max-nodes=20000"]

Unit = tuple[Path, tuple[str, ...]]  # A folder, and the flags that its files are compiled with.


def units(build: Path) -> dict[Unit, list[Path]]:
    found: dict[Unit, list[Path]] = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        first = next(at for at, word in enumerate(words) if word.startswith("-"))
        source = (build / entry["file"]).resolve()
        flags = tuple(words[first:words.index("-MD")])
        found[source.parent.relative_to(ROOT), flags].append(source)
    return found


def check(build: Path, number: int, unit: Unit, sources: list[Path]) -> bool:
    folder, flags = unit
    # The name makes the analyzer look into the included files.
    unified = build / "tidy" / folder / f"UnifiedSource{number}{sources[0].suffix}"
    unified.parent.mkdir(parents=True, exist_ok=True)
    # A main.cpp goes first, since it may set the mode of a header that the others include.
    ordered = sorted(sources, key=lambda source: source.name != "main.cpp")
    unified.write_text("".join(f'#include "{source}"  // NOLINT\n' for source in ordered))
    done = subprocess.run(
        ["clang-tidy", "--quiet", str(unified), "--", *flags, *EXTRA],
        cwd=build, capture_output=True, text=True, check=False,
    )
    print(done.stdout + (done.stderr if done.returncode else ""), end="", flush=True)
    return done.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    shutil.rmtree(build / "tidy", ignore_errors=True)
    for settings in [ROOT / ".clang-tidy", *ROOT.glob("t*/**/.clang-tidy")]:
        mirrored = build / "tidy" / settings.relative_to(ROOT)
        mirrored.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(settings, mirrored)
    found = units(build)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(partial(check, build), range(len(found)), found, found.values()))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
