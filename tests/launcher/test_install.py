"""An installation that has been moved, as a packager and the author of a component find it."""

import re
import shutil
from pathlib import Path

import pytest
from installed import expect_programs_to_run, pkg_config_for, succeed
from launch import SOURCE, info, mca, mpirun, run
from printed import by_name, carried, hops

PROGRAMS = [f"ferry-{name}"
            for name in "bench check conformance info mpich openmpi report ring suite".split()]


def test_installed_programs_find_their_plugins_with_no_variable_set(prefix):
    components = by_name(info(prefix / "bin/ferry-info")["components"])
    assert {"self", "sm", "tcp"} <= {name for name in components if components[name]["used"]}
    assert all(entry["file"].startswith(str(prefix)) for entry in components.values())


def test_the_ring_a_c_program_and_an_mpi_program_run(prefix, tmp_path):
    expect_programs_to_run(prefix, tmp_path)


@pytest.mark.heavy
@pytest.mark.skipif(not shutil.which("modulecmd"), reason="needs Environment Modules")
def test_the_module_file_finds_a_tree_that_has_been_moved(prefix, tmp_path):
    (tmp_path / "ferry").symlink_to(next(prefix.glob("share/modulefiles/ferry/*")))
    script = 'eval "$(modulecmd bash load ferry)"; command -v ferry-info; pkg-config --exists ferry'
    for folder in (prefix / "share/modulefiles", tmp_path):
        found = succeed("bash", "-ec", script, env={"MODULEPATH": str(folder)})
        assert found == f"{prefix}/bin/ferry-info\n"


def test_the_printed_configuration_makes_ferry_the_default(prefix, build, tmp_path):
    site = tmp_path / "site.conf"
    printed = succeed(prefix / "bin/ferry-openmpi", "--print-config",
                      env={"OMPI_MCA_btl": "self", "OMPI_MCA_x": "1"})
    site.write_text("btl = ^uct,openib,ofi\npml = ^ucx" + printed)
    assert "pml = ^ucx\n# Begin ferry\n" in site.read_text() and "x = 1" not in printed
    env = {"OMPI_MCA_mca_base_param_files": str(site), "FERRY_MCA_btl_base_report": "1"}
    assert carried(mpirun("-np", 2, build / "tests/mpi_checks", "datatypes", env=env), "sm") > 0
    exports = succeed(prefix / "bin/ferry-mpich", "--print-config")
    folder = succeed("sh", "-c", exports + 'echo "$FI_PROVIDER_PATH/lib$FI_PROVIDER-fi.so"')
    assert Path(folder.strip()).exists()


def test_the_installed_suite_runs(prefix):
    assert "All tests passed" in mpirun("-np", 2, prefix / "bin/ferry-suite").stdout


def test_every_program_has_help_a_version_and_a_manual_page_with_its_options(prefix):
    assert sorted(path.name for path in (prefix / "bin").iterdir()) == PROGRAMS
    version = re.search(r"version: '(.*)'", (SOURCE / "meson.build").read_text())[1]
    assert (SOURCE / "debian/changelog").read_text().startswith(f"ferry ({version})")
    assert f"## {version}" in (SOURCE / "CHANGELOG.md").read_text()
    for name in PROGRAMS:
        assert succeed(prefix / "bin" / name, "--version").split()[:2] == [name, version]
        usage = succeed(prefix / "bin" / name, "--help")
        page = (prefix / f"share/man/man1/{name}.1").read_text().replace("\\-", "-")
        assert name in usage
        if "Catch" not in usage:
            words = re.findall(r"--\w+", usage) + ",".join(re.findall(r"{(.*)}", usage)).split(",")
            assert [word for word in words if word not in page] == []
    for page in prefix.glob("share/man/man?/*"):
        done = run("groff", "-man", "-ww", "-z", page)
        assert (done.returncode, done.stderr) == (0, "")


def exports(library):
    lines = succeed("nm", "--dynamic", "--defined-only", "--demangle", library).splitlines()
    return {line.split(maxsplit=2)[2].split("(")[0] for line in lines}


def test_the_library_has_a_versioned_name_and_exports_its_api_alone(prefix):
    library = next(prefix.rglob("libferry.so"))
    assert "[libferry.so.0]" in succeed("readelf", "--dynamic", library)
    header = "".join(path.read_text() for path in prefix.glob("include/ferry/*.h"))
    for_components = ["Descriptor::open", "Descriptor::disown", "Descriptor::~Descriptor",
                      "Descriptor::is_far_below_limit",
                      *(f"ThreadPool::{name}" for name in [
                          "ThreadPool", "~ThreadPool", "run", "backlog", "finish_within",
                          "abandon"]),
                      "SharedMemory::create", "SharedMemory::map", "SharedMemory::Unmap::operator",
                      "send_whole", "receive_some"]
    assert exports(library) == {*re.findall(r"^FERRY_API .*?(ferry_\w+)\(", header, re.M),
                                *(f"ferry::{name}" for name in for_components)}
    plugins = library.parent.glob("ferry/*.so")
    assert {frozenset(exports(plugin)) for plugin in plugins} == {frozenset(["ferry_plugin"])}
    assert exports(next(prefix.rglob("libferry-fi.so"))) == {"fi_prov_ini"}


def test_the_example_component_builds_installs_conforms_and_carries_a_ring(prefix, tmp_path):
    own = shutil.copytree(prefix, tmp_path / "own", symlinks=True)
    example = shutil.copytree(SOURCE / "docs/examples/marked", tmp_path / "marked")
    succeed("meson", "setup", example / "build", example, "-Dwerror=true", env=pkg_config_for(own))
    folder = succeed("pkg-config", "--variable=plugindir", "ferry", env=pkg_config_for(own))
    assert folder.startswith(str(own))
    succeed("meson", "install", "-C", example / "build")
    settings = {"FERRY_MCA_btl": "marked", "FERRY_MCA_btl_marked_class": "26"}
    done = run(own / "bin/ferry-conformance", env=settings, seconds=280)
    assert done.returncode == 0 and "All tests passed" in done.stdout, done.stdout

    ring = [*mca(btl="^sm"), own / "bin/ferry-ring"]
    assert hops(mpirun("-np", 2, *ring), 2) == ["tcp"] * 2
    assert hops(mpirun("-np", 2, *mca(btl_marked_class=26), *ring), 2) == ["marked"] * 2


@pytest.mark.parametrize("missing, part", [("ompi", "Open MPI plugin"), ("libibverbs", "openib")])
def test_a_part_is_left_out_with_a_note_if_what_it_needs_is_unfit(tmp_path, missing, part):
    version = "5.0.7" if missing == "ompi" else "1.0"
    (tmp_path / f"{missing}.pc").write_text(
        f"includedir={tmp_path}\nName: Unfit\nDescription: No headers\nVersion: {version}\n")
    said = succeed("meson", "setup", tmp_path / "build", SOURCE,
                   env={"PKG_CONFIG_PATH": str(tmp_path)})
    assert re.search(f"{part}.*: left out", said)
    plugin = "mca_btl_ferry" if missing == "ompi" else "ferry_btl_openib"
    assert plugin not in (tmp_path / "build/build.ninja").read_text()


@pytest.fixture
def setup_without_headers(tmp_path):
    """Configures ferry for an Open MPI whose internal headers are only in tmp_path/source."""
    include = Path(succeed("pkg-config", "--variable=includedir", "ompi").strip())
    shutil.copytree(include, tmp_path / "include")
    source = (tmp_path / "include/openmpi").rename(tmp_path / "source")
    for project in ("opal", "ompi"):
        (source / project / "include").mkdir()
        (source / f"{project}_config.h").rename(source / project / f"include/{project}_config.h")
    (source / "Makefile").write_text("top_srcdir = .\nCPPFLAGS = -I$(top_srcdir)/orte/include\n")
    installed = Path(succeed("pkg-config", "--variable=pcfiledir", "ompi").strip(), "ompi.pc")
    (tmp_path / "ompi.pc").write_text(
        re.sub(r"(?m)^includedir=.*", f"includedir={tmp_path}/include", installed.read_text()))
    return lambda: run("meson", "setup", tmp_path / "build", SOURCE, f"-Dopenmpi_source={source}",
                       "-Dtests=disabled", env={"PKG_CONFIG_PATH": str(tmp_path)})


def test_the_plugins_compile_against_a_configured_source_tree(setup_without_headers, tmp_path):
    done = setup_without_headers()
    assert re.search(r"Open MPI plugin *: for \d", done.stdout), done.stdout
    succeed("ninja", "-C", tmp_path / "build",
            "framework/adapters/openmpi/mca_pml_ferry.so.p/pml_send.cpp.o",
            "framework/adapters/openmpi/mca_btl_ferry.so.p/ob1_receive.c.o")


def test_a_source_tree_of_another_release_is_refused(setup_without_headers, tmp_path):
    config = tmp_path / "source/opal/include/opal_config.h"
    config.write_text(re.sub(r"(OPAL_RELEASE_VERSION) \d+", r"\1 99", config.read_text()))
    done = setup_without_headers()
    assert done.returncode != 0 and ".99, and the installed one is" in done.stdout
