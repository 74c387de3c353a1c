import re

from launch import SOURCE, by_name, hops, info, mpirun, run


def test_installed_programs_find_their_plugins_with_no_variable_set(prefix):
    assert hops(mpirun("-np", 2, prefix / "bin/ferry-ring"), 2) == ["sm"] * 2
    components = by_name(info(prefix / "bin/ferry-info")["components"])
    assert {"self", "sm", "tcp"} <= set(components)
    assert all(entry["file"].startswith(str(prefix)) for entry in components.values())


def test_the_installed_suite_runs(prefix):
    assert "All tests passed" in mpirun("-np", 2, prefix / "bin/ferry-suite").stdout


def test_a_c_program_builds_against_the_installation_and_runs(prefix, tmp_path):
    libdir = next(prefix.rglob("libferry.so")).parent
    done = run("cc", "-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{prefix}/include",
               SOURCE / "docs/examples/hello.c", f"-L{libdir}", f"-Wl,-rpath,{libdir}", "-lferry",
               "-o", tmp_path / "hello")
    assert (done.returncode, done.stderr) == (0, "")
    done = mpirun("-np", 3, tmp_path / "hello")
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(done.stdout.splitlines()) == [f"rank {rank} says hello" for rank in range(3)]


def test_the_open_mpi_plugin_is_left_out_with_a_note_if_its_headers_are_missing(tmp_path):
    (tmp_path / "ompi.pc").write_text(
        f"includedir={tmp_path}\nName: Open MPI\nDescription: No headers\nVersion: 5.0.7\n"
    )
    done = run("meson", "setup", tmp_path / "build", SOURCE, env={"PKG_CONFIG_PATH": str(tmp_path)})
    assert done.returncode == 0, done.stdout
    assert re.search("Open MPI plugin *: left out", done.stdout)
    assert "mca_btl_ferry" not in (tmp_path / "build/build.ninja").read_text()
