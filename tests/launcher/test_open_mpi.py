"""Unmodified MPI programs in a stock Open MPI, switched over to an installed ferry."""

import re

import pytest
from launch import COMPONENTS, MPIRUN, info, mca, mpirun, needs_namespace, run
from nodes import ON_NODES, WITH_A_NIC
from printed import by_name, carried, counters, expect_ok


@pytest.fixture
def checks(build):
    return build / "tests/mpi_checks"


@pytest.mark.parametrize("btl", ["ferry", "ferry,self"])
@pytest.mark.parametrize("component", COMPONENTS)
def test_the_ring_passes_with_every_kind_of_send(over, pml, checks, component, btl):
    done = over(component, "-np", 3, *mca(btl=btl), checks, "ring", "datatypes")
    expect_ok(done, "ring", "datatypes")
    assert carried(done, component) > 10_000_000
    assert carried(done, component, "one-sided") > 15_000_000
    to_itself = counters(done)[0, 0]
    assert to_itself["one-sided"] == ("2/5065701B" if pml == "ferry" else "0/0B")  # One copy each.


@pytest.mark.parametrize("component", COMPONENTS)
def test_wildcards_and_collectives_are_right(over, pml, checks, component):
    done = over(component, "-np", 3, checks, "wildcards", "collectives")
    expect_ok(done, "wildcards", "collectives")


@pytest.mark.parametrize("single", [0, 1])
@pytest.mark.parametrize("component", COMPONENTS)
def test_windows_work_with_the_default_configuration(over, pml, checks, component, single):
    hint = mca(osc_rdma_acc_single_intrinsic=1) if single else []
    done = over(component, "-np", 3, *hint, checks, "windows", "dynamic")
    expect_ok(done, "windows", "dynamic")
    assert carried(done, component, "one-sided") > 3 * 6_000_000


@needs_namespace
@pytest.mark.parametrize("nodes, modex", [
    ("node1:2,node2:2", {}),
    ("node1:2,node2:2", {"pmix_base_collect_data": 0}),
    # With no fence at all, Open MPI's own start fails now and then if ranks share a node.
    ("node1,node2,node3,node4", {"pmix_base_collect_data": 0, "pmix_base_async_modex": 1}),
], ids=["collected", "on-demand", "no-fence"])
def test_the_ring_and_windows_pass_across_nodes_with_each_modex(over, pml, checks, nodes, modex):
    done = over("tcp", "-np", 4, "--host", nodes, *ON_NODES, *mca(**modex), checks, "ring",
                "windows", "dynamic", inside=WITH_A_NIC)
    expect_ok(done, "ring", "windows", "dynamic")
    assert "on node1" in done.stderr and "on node2" in done.stderr


@pytest.mark.parametrize("background", [0, 1])
@pytest.mark.parametrize("component", COMPONENTS)
def test_threads_send_at_once(over, pml, checks, component, background):
    settings = mca(btl_ferry_base_background_handlers=background)
    expect_ok(over(component, "-np", 3, *settings, checks, "threads"), "threads")


@pytest.mark.parametrize("component", COMPONENTS)
def test_spawned_ranks_and_their_parents_reach_each_other(over, pml, checks, component):
    done = over(component, "-np", 2, checks, "spawn")
    expect_ok(done, "spawn")
    assert len(re.findall(rf"rank \d of job \S+: component={component}", done.stderr)) == 8


@pytest.mark.parametrize("component", COMPONENTS)
def test_a_large_transfer_finishes_while_both_ranks_compute(over, pml, checks, component, tmp_path):
    names = ["overlap", "ring", "datatypes", "windows"]
    done = over(component, "-np", 2, *mca(btl_ferry_base_background_handlers="true"), checks,
                *names, env={"ARRIVED": str(tmp_path / "arrived")})
    expect_ok(done, *names)


@pytest.mark.long
@pytest.mark.parametrize("component", COMPONENTS)
def test_a_message_beyond_2_gib_arrives(over, pml, checks, component):
    done = over(component, "-np", 2, checks, "huge", seconds=600)
    expect_ok(done, "huge")
    assert carried(done, component, "one-sided") > 2**31


@pytest.mark.parametrize("component", COMPONENTS)
def test_ferry_explains_a_lost_peer_before_open_mpi_aborts(over, pml, checks, component):
    done = over(component, "-np", 2, checks, "vanish", seconds=90)
    assert done.returncode != 0
    assert re.search(r"^ferry \(rank 0 .*\): The peer, rank 1 on \S+, is lost", done.stderr, re.M)


def test_ompi_info_lists_every_parameter(prefix):
    ferry_openmpi = prefix / "bin/ferry-openmpi"
    listed = run(ferry_openmpi, "ompi_info", "--param", "btl", "ferry", "--parsable").stdout
    expected = {
        "components" if name == "btl" else name.removeprefix("btl_")
        for name in by_name(info(prefix / "bin/ferry-info")["parameters"])
    }
    assert set(re.findall(r":btl_ferry_(\w+):help:\S", listed)) == expected
    assert "btl_ferry_base_connect_timeout:value:30" in listed


def test_a_misspelt_parameter_is_reported_once(over, checks):
    done = over("sm", "-np", 4, *mca(btl_ferry_tcp_if_inclde="lo", btl_tcp_links=2), checks)
    assert done.returncode == 0
    assert done.stderr.count("There is no parameter") == 1
    assert "no parameter btl_ferry_tcp_if_inclde" in done.stderr
    assert "Did you mean btl_ferry_tcp_if_include?" in done.stderr


def test_a_bad_value_in_open_mpis_file_is_reported_once_with_the_file(over, checks, tmp_path):
    (tmp_path / ".openmpi").mkdir()
    (tmp_path / ".openmpi/mca-params.conf").write_text("btl_ferry_tcp_source_check = maybe\n")
    done = over("sm", "-np", 4, checks, env={"HOME": str(tmp_path)})
    assert done.returncode != 0
    assert done.stderr.count("one of relaxed, strict") == 1
    assert f"set in {tmp_path}/.openmpi/mca-params.conf, line 1" in done.stderr


def test_ferrys_own_variables_work_inside_open_mpi(prefix, checks):
    env = {"FERRY_MCA_btl": "tcp,self", "FERRY_MCA_btl_base_report": "1"}
    done = run(prefix / "bin/ferry-openmpi", MPIRUN, "--oversubscribe", "-np", 2, checks,
               "datatypes", env=env)
    assert carried(done, "tcp") > 0


def test_a_plain_mpirun_does_not_use_an_installed_ferry(prefix, checks):
    assert {path.relative_to(prefix).parts[-3] for path in prefix.rglob("mca_*")} == {"ferry"}
    env = {"FERRY_MCA_btl_base_report": "1", "OMPI_MCA_btl_tcp_if_include": "lo"}
    done = mpirun("-np", 2, checks, "datatypes", env=env)
    assert (done.returncode, done.stdout, done.stderr) == (0, "ok datatypes\n", "")


def test_the_plugin_declines_in_another_major_version(build, over, checks):
    preload = ["env", f"LD_PRELOAD={build}/tests/other_version.so"]
    done = over("sm", "-np", 2, *mca(btl="^tcp,openib,uct,ofi"), *preload, checks, "datatypes")
    assert (done.returncode, done.stdout) == (0, "ok datatypes\n")
    assert done.stderr.count("and this is Open MPI 99") == 1
    assert "Counters" not in done.stderr
