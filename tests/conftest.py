"""Runs every test through pytest: the launcher tests, and each Catch2 case in its own process."""

import fcntl
import os
import subprocess
from pathlib import Path

import pytest
from launch import run

TESTS = Path(__file__).parent


def pytest_addoption(parser):
    parser.addoption(
        "--build", action="append", type=Path, default=[],
        help="a build folder; the first also serves the launcher tests, the rest have sanitizers",
    )
    parser.addoption("--long", action="store_true", help="add the slow tests")


def pytest_collect_file(parent, file_path):
    if file_path == TESTS / "meson.build":
        return CatchSuites.from_parent(parent, path=file_path)
    return None


@pytest.hookimpl(tryfirst=True)  # The marker must be there before -m selects by it.
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.path.parent in (TESTS / "cluster", TESTS / "rdma"):
            item.add_marker("heavy")
    if not config.getoption("long"):
        items[:] = [item for item in items if not item.get_closest_marker("long")]


def pytest_configure(config):
    for name in list(os.environ):
        if name.startswith(("FERRY_MCA_", "OMPI_MCA_", "PMIX_", "PMI_", "SLURM_")):
            del os.environ[name]
    os.environ.update(
        HOME="/nonexistent",
        OMPI_ALLOW_RUN_AS_ROOT="1",
        OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
        UBSAN_OPTIONS="halt_on_error=1:print_stacktrace=1",
        LSAN_OPTIONS=f"suppressions={TESTS / 'support/leaks.supp'}:print_suppressions=0",
    )


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    """Tests share the machine, except those marked `alone`. The turnstile keeps them in order."""
    with open(TESTS / "conftest.py") as turnstile, open(TESTS / "meson.build") as machine:
        fcntl.flock(turnstile, fcntl.LOCK_EX)
        fcntl.flock(machine, fcntl.LOCK_EX if item.get_closest_marker("alone") else fcntl.LOCK_SH)
        fcntl.flock(turnstile, fcntl.LOCK_UN)
        yield


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped, which CI does not allow: {report.longrepr[-1]}"


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        passed, failed, errors, skipped = (
            len(reporter.stats.get(kind, [])) for kind in ("passed", "failed", "error", "skipped")
        )
        rest = f", {skipped} skipped" if skipped else ""
        print(f"{passed} passed, {failed + errors} failed{rest}")


@pytest.fixture(scope="session", autouse=True)
def own_launcher_folder(tmp_path_factory):
    """One for each worker: jobs of Open MPI 4 that share one race to make and remove it."""
    os.environ["OMPI_MCA_orte_tmpdir_base"] = str(tmp_path_factory.mktemp("orte"))


@pytest.fixture(scope="session")
def build(pytestconfig):
    return pytestconfig.getoption("build")[0].resolve()


@pytest.fixture(params=["ferry", "ob1"])
def pml(request, monkeypatch):
    """Runs the test's MPI jobs with ferry's PML, and then with ob1 over ferry's BTL."""
    monkeypatch.setenv("OMPI_MCA_pml", request.param)
    return request.param


@pytest.fixture
def ring(build):
    return build / "tools/ferry-ring"


@pytest.fixture
def suite(build):
    return build / "tools/ferry-suite"


@pytest.fixture(scope="session")
def prefix(build, tmp_path_factory):
    """An installation that has been moved away from where it was meant to be."""
    stage = tmp_path_factory.mktemp("stage")
    done = run("meson", "install", "-C", build, "--no-rebuild", "--destdir", stage)
    assert done.returncode == 0, done.stdout
    return next(stage.rglob("bin")).parent.rename(tmp_path_factory.mktemp("moved") / "any prefix")


def list_cases(program, which):
    in_catch_2 = "--list-test-names-only"
    is_catch_2 = in_catch_2 in run(program, "--help").stdout
    listing = [in_catch_2] if is_catch_2 else ["--list-tests", "--verbosity", "quiet"]
    return run(program, *listing, which).stdout.splitlines()


class CatchSuites(pytest.File):
    def collect(self):
        which = ["*", "[long]"] if self.config.getoption("long") else ["~[.]"]
        builds = self.config.getoption("build")
        for folder in builds:
            programs = [folder / "tests/ferry-conformance", *sorted(folder.glob("tests/*_test"))]
            for program in programs:
                names = list_cases(program, ",".join(which))
                assert names, f"{program} lists no tests"
                for case in names:
                    label = f"{folder.name}/{program.name}: {case}"
                    command = [program, case.replace(",", "\\,")]  # A comma separates filters.
                    item = CatchCase.from_parent(self, name=label, command=command)
                    if folder != builds[0]:
                        item.add_marker("heavy")
                    yield item
            which = ["~[.]"]  # The slow cases are too slow under a sanitizer.


class CatchCase(pytest.Item):
    def __init__(self, *, command, **arguments):
        super().__init__(**arguments)
        self.command = [*command, "--warn", "NoAssertions"]

    def runtest(self):
        seconds = 3000 if self.config.getoption("long") else 300
        done = subprocess.run(
            self.command, capture_output=True, text=True, errors="replace", timeout=seconds
        )
        # Catch2 2 succeeds when a name matches no case.
        if done.returncode != 0 or "in 1 test case)" not in done.stdout:
            pytest.fail(f"status {done.returncode}\n{done.stdout}{done.stderr}", pytrace=False)

    def reportinfo(self):
        return self.path, None, self.name
