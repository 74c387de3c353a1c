"""Building what is committed, in the ways that packagers and other projects do."""

import re
import shutil
from pathlib import Path

import pytest
from installed import expect_greetings, expect_programs_to_run, succeed
from launch import SOURCE

pytestmark = [pytest.mark.long, pytest.mark.alone]

A_BUILD = 1500  # Seconds.


@pytest.fixture
def clone(tmp_path):
    if not (SOURCE / ".git").exists():
        pytest.skip("needs a git checkout")
    succeed("git", "-c", "safe.directory=*", "clone", SOURCE.as_uri(), tmp_path / "clone")
    return tmp_path / "clone"


def install_and_remove(source, prefix, *options, env=None):
    succeed("meson", "setup", source / "build", source, "--prefix", prefix, "-Dwerror=true",
            *options, env=env)
    succeed("meson", "install", "-C", source / "build", seconds=A_BUILD)
    shutil.rmtree(source)


def test_a_tarball_installs_and_works_with_its_source_gone(clone, tmp_path):
    succeed("meson", "setup", clone / "build", clone)
    succeed("meson", "dist", "-C", clone / "build", "--no-tests")
    succeed("tar", "-xf", next(clone.glob("build/meson-dist/*.tar.xz")), "-C", tmp_path)
    shutil.rmtree(clone)
    install_and_remove(next(tmp_path.glob("ferry-*")), tmp_path / "prefix", "-Dtests=disabled")
    expect_programs_to_run(tmp_path / "prefix", tmp_path)


def test_a_clone_built_by_clang_installs_and_works_with_its_source_gone(clone, tmp_path):
    install_and_remove(clone, tmp_path / "prefix", env={"CC": "clang", "CXX": "clang++"})
    expect_programs_to_run(tmp_path / "prefix", tmp_path)
    assert "All tests passed" in succeed(tmp_path / "prefix/bin/ferry-conformance", seconds=600)


def test_it_is_a_subproject_on_a_host_with_no_rdma_core_libfabric_or_open_mpi(clone, tmp_path):
    known = tmp_path / "known"
    known.mkdir()
    for folder in succeed("pkg-config", "--variable=pc_path", "pkg-config").strip().split(":"):
        for package in Path(folder).glob("*.pc"):
            if not package.name.startswith(("ompi", "libibverbs", "libfabric")):
                shutil.copy(package, known)
    parent = tmp_path / "parent"
    (parent / "subprojects").mkdir(parents=True)
    shutil.copy(clone / "docs/examples/hello.c", parent)
    clone.rename(parent / "subprojects/ferry")
    (parent / "meson.build").write_text("""
        project('parent', 'c')
        ferry = dependency('ferry', fallback: 'ferry')
        executable('hello', 'hello.c', dependencies: ferry)
    """)
    said = succeed("meson", "setup", parent / "build", parent,
                   env={"PKG_CONFIG_LIBDIR": str(known)})
    assert said.count(": left out") == 3
    succeed("ninja", "-C", parent / "build", "hello", seconds=A_BUILD)
    expect_greetings(parent / "build/hello")


def test_it_builds_against_glibc_2_28_and_needs_nothing_newer(clone, tmp_path):
    tools = SOURCE / "build/peers/glibc-2.28"
    if not tools.exists():
        pytest.skip("needs micromamba, for a compiler whose sysroot has that glibc")
    # PMIx is this system's, and so needs this system's glibc.
    succeed("meson", "setup", clone / "build", clone, "-Dwerror=true", "-Dbuildtype=plain",
            "-Db_lto=false", "-Dtests=disabled", "-Dopenmpi=disabled", "-Dopenib=enabled",
            "-Dlibfabric=disabled", "-Dcpp_link_args=-Wl,--allow-shlib-undefined",
            env={"CC": str(tools / "bin/x86_64-conda-linux-gnu-gcc"),
                 "CXX": str(tools / "bin/x86_64-conda-linux-gnu-g++"),
                 "PKG_CONFIG_PATH": f"{tools}/lib/pkgconfig:{tools}/share/pkgconfig"})
    succeed("ninja", "-C", clone / "build", "product", seconds=A_BUILD)
    built = [clone / "build/libferry.so", *clone.glob("build/components/*.so"),
             *(path for path in clone.glob("build/tools/ferry-*") if not path.suffix
               and path.name != "ferry-openmpi")]
    versions = re.findall(r"GLIBC_2\.(\d+)", succeed("objdump", "-T", *built))
    assert 2 < max(map(int, versions)) <= 28
    assert "ring ok" in succeed(clone / "build/tools/ferry-ring")
