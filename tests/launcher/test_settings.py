import shutil
import socket

import pytest
from launch import free_port, info, mca, mpirun, needs_namespace, run
from printed import by_name, hops, says


def test_a_misspelt_name_is_reported_once_and_the_job_runs(ring):
    done = mpirun("-np", 8, *mca(btl_tcp_if_inclde="lo"), ring)
    assert done.returncode == 0
    assert done.stderr.count("ferry (") == 1
    assert "btl_tcp_if_inclde (set by mpirun --mca" in done.stderr
    assert "Did you mean btl_tcp_if_include?" in done.stderr


@pytest.mark.parametrize(
    "settings, expected",
    [
        (dict(btl_base_connect_timeout="soon"), ['= "soon" (set by mpirun', "number of seconds"]),
        (dict(btl_tcp_source_check="yes"), ["one of relaxed, strict"]),
        (dict(btl="tpc,self"), ["no component tpc", "Components found: self, sm, openib, tcp"]),
        (dict(btl="tcpp,self"), ["Did you mean tcp?"]),
        (dict(btl="tcp,^sm"), ["both includes and excludes"]),
        (dict(btl="^tcp,sm,self"), ["No component can be used"]),
    ],
)
def test_a_bad_value_stops_the_job_with_one_message(ring, settings, expected):
    done = mpirun("-np", 8, *mca(**settings), ring)
    assert done.returncode != 0
    assert done.stderr.count("ferry (") == 1
    assert [text for text in expected if text not in done.stderr] == []


def test_each_wrong_selection_has_its_own_message(ring):
    assert says(run(ring, *mca(btl="tpc")).stderr, "log-from", "unknown-component")
    assert says(run(ring, *mca(btl="tcp,^sm")).stderr, "mixed-selection")
    assert says(run(ring, *mca(mca_base_component_path="/nonexistent")).stderr, "no-components")


def test_a_shortage_at_start_up_is_named(ring):
    done = run("sh", "-c", 'ulimit -n 10; exec "$0"', ring)
    assert done.returncode == 1 and "Too many open files" in done.stderr
    assert says(done.stderr, "system-error")


def test_include_and_exclude_together_are_refused_with_where_each_was_set(ring, tmp_path):
    (tmp_path / ".ferry").mkdir()
    (tmp_path / ".ferry/mca-params.conf").write_text("\nbtl_tcp_if_exclude = docker0\n")
    env = {"HOME": str(tmp_path), "FERRY_MCA_btl_tcp_if_include": "lo"}
    done = mpirun("-np", 4, ring, env=env)
    assert done.returncode != 0
    assert done.stderr.count("ferry (") == 1
    assert "FERRY_MCA_btl_tcp_if_include" in done.stderr
    assert says(done.stderr, "include-and-exclude")
    assert "mca-params.conf, line 2" in done.stderr
    assert hops(mpirun("-np", 2, ring, *mca(btl_tcp_if_exclude=""), env=env), 2)


def test_a_slip_in_one_part_of_the_job_is_reported_once_too(ring):
    done = mpirun("-np", 3, ring, ":", "-np", 4, ring, *mca(btl_base_verbose="x"))
    assert done.returncode != 0
    assert done.stderr.count("not allowed") == 1
    assert "ferry (rank 3 " in done.stderr


def test_a_filter_that_matches_nothing_lists_the_interfaces(ring):
    done = mpirun("-np", 4, ring, *mca(btl_tcp_if_include="eht0"))
    assert done.returncode != 0
    assert done.stderr.count("leaves no interface") == 1
    assert says(done.stderr, "no-nic-selected", "nic")
    assert "lo  127.0.0.1/8" in done.stderr
    done = run(ring, *mca(btl_tcp_if_include="lo,eht0"))
    assert done.returncode == 0
    assert says(done.stderr, "filter-matches-nothing")
    assert "nothing matches eht0" in done.stderr


def test_turning_the_progress_thread_off_is_reported(ring):
    done = run(ring, *mca(btl_tcp_progress_thread=0))
    assert done.returncode == 0
    assert says(done.stderr, "thread-always-on")


def test_excluding_open_mpis_components_is_silent_and_a_typo_is_not(ring):
    assert hops(run(ring, *mca(btl="^uct,openib,ofi")), 1)
    assert "Did you mean sm?" in run(ring, *mca(btl="^smm")).stderr


def test_a_port_range_with_no_free_port_is_reported(ring):
    port = free_port()
    settings = mca(btl_tcp_port_min_v4=port, btl_tcp_port_range_v4=1)
    with socket.create_server(("127.0.0.1", port)):
        done = run(ring, *settings)
    assert done.returncode == 1
    assert says(done.stderr, "no-free-port")
    assert f"No port from {port} to {port} is free" in done.stderr


@needs_namespace
def test_a_port_range_needs_one_port_for_each_rank(ring):
    settings = mca(btl="tcp,self", btl_tcp_port_min_v4=7100, btl_tcp_port_range_v4=4)
    assert hops(mpirun("-np", 4, *settings, ring), 4)
    done = mpirun("-np", 5, *settings, ring)
    assert done.stderr.count("No port from 7100 to 7103") == 1


def test_a_file_saved_on_windows_selects_as_the_clean_one_does(ring, tmp_path):
    (tmp_path / ".ferry").mkdir()
    text = '\ufeff# mine\r\n\r\nbtl = "TCP, Self"  # no sm\r\n'
    (tmp_path / ".ferry/mca-params.conf").write_bytes(text.encode())
    assert hops(mpirun("-np", 2, ring, env={"HOME": str(tmp_path)}), 2) == ["tcp"] * 2


def test_info_shows_each_parameter_with_value_origin_and_help(ferry_info):
    env = {"FERRY_MCA_btl_base_verbose": "3", "OMPI_MCA_btl_vader_priority": "7"}
    report = info(ferry_info, *mca(btl="^tcp"), env=env)
    parameters = by_name(report["parameters"])
    assert all(entry["help"] and entry["allowed"] for entry in parameters.values())
    assert parameters["btl_base_connect_timeout"]["value"] == "30"
    assert parameters["btl_base_connect_timeout"]["origin"] == "default"
    assert parameters["btl_base_verbose"]["origin"].endswith("FERRY_MCA_btl_base_verbose")
    components = by_name(report["components"])
    assert components["sm"]["priority"] == 7
    assert says(components["tcp"]["reason"], "component-deselected")
    assert components["tcp"]["reason"].startswith('left out by btl = "^tcp"')
    assert "127.0.0.1/8" in [entry["address"] for entry in report["interfaces"]]
    assert [path.rsplit("/", 2)[1] for path in report["parameter_files"]] == [".ferry", "ferry"]

    text = run(ferry_info, env=env).stdout
    assert says(text, "allowed-text")
    assert 'btl_base_verbose = "3" (set by the variable FERRY_MCA_btl_base_verbose)' in text


def test_odd_text_in_a_value_stays_text(ferry_info):
    settings = mca(btl="self", btl_tcp_if_include='"}\\ \x1b[2J{0}%s\udcff')
    value = by_name(info(ferry_info, *settings)["parameters"])["btl_tcp_if_include"]["value"]
    assert value == '"}\\ \x1b[2J{0}%s\ufffd'
    assert "\x1b" not in run(ferry_info, *settings).stdout


@pytest.fixture
def odd_plugins(build, tmp_path):
    for name in ("odd", "future", "hollow"):
        shutil.copy(build / f"tests/ferry_btl_{name}.so", tmp_path)
    whole = (build / "ferry/ferry_btl_tcp.so").read_bytes()
    (tmp_path / "ferry_btl_tcp.so").write_bytes(whole[: len(whole) // 3])
    (tmp_path / "ferry_btl_junk.so").write_text("not a library\n" * 20)
    (tmp_path / "ferry_btl_a_very_long_name_indeed.so").write_bytes(whole)
    return {"FERRY_MCA_mca_base_component_path": f"{tmp_path}:/nonexistent:{build}/ferry"}


def test_broken_plugins_are_skipped_each_with_its_reason_once(ring, odd_plugins):
    done = mpirun("-np", 4, *mca(btl="^sm"), ring, env=odd_plugins)
    assert done.returncode == 0
    assert done.stdout.count("over tcp") == 4
    assert done.stderr.count("is skipped") == 5
    for reason in ("future.so is skipped: it was built for version", "does not export",
                   "tcp.so is skipped: the file is cut short", "invalid ELF", "name is longer"):
        assert reason in done.stderr
    assert says(done.stderr, "plugin-skipped", "plugin-truncated", "plugin-unloadable",
                "plugin-without-entry", "plugin-other-version", "plugin-name-too-long")
    assert "btl_odd" not in done.stderr


def test_a_component_that_declines_says_why_to_those_who_ask(ring, ferry_info, odd_plugins):
    settings = mca(btl="odd,self", btl_odd_devices=2)
    done = run(ring, *settings, env=odd_plugins)
    assert done.returncode == 1
    assert says(done.stderr, "demanded-component-unusable", "component-declined")
    assert "odd cannot be used" in done.stderr and "its devices are down" in done.stderr
    done = run(ferry_info, *mca(btl_odd_devices=2), env=odd_plugins)
    assert done.stderr.startswith("ferry: ")
    assert says(done.stderr, "log", "setting-of-unused-component")
    text = run(ferry_info, env=odd_plugins).stdout
    assert "not used: it declined, because this host has no odd device" in text
