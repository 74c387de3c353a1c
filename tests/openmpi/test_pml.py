"""Point-to-point semantics under both PMLs, and the choice between them."""

import re

import pytest
from launch import COMPONENTS, mca
from printed import carried

CHECKS = ["buffered", "synchronous", "persistent", "probes", "cancel", "freed-requests",
          "communicators", "unreceived", "head-to-head", "unfreed-window"]


@pytest.mark.parametrize("background", [0, 1])
@pytest.mark.parametrize("component", COMPONENTS)
def test_every_kind_of_send_and_receive_works(job, pml, programs, component, background):
    done = job(component, "-np", 2, *mca(btl_ferry_base_background_handlers=background),
               programs / "point_to_point", *CHECKS)
    assert done.stdout.split() == CHECKS, done.stderr
    assert carried(done, component) > 40_000_000


@pytest.mark.parametrize("component", COMPONENTS)
def test_messages_keep_their_order_when_none_may_be_unexpected(job, build, component):
    done = job(component, "-np", 3, *mca(btl_ferry_base_unexpected_limit=0),
               build / "tests/mpi_checks", "ring", "datatypes")
    assert done.stdout == "ok ring\nok datatypes\n", done.stderr


# Whatever the BTL, ob1 4.1 hangs in the first, and sends wrong bytes when the second restarts.
@pytest.mark.parametrize("check", ["buffer-overflow", "persistent-buffered"])
def test_buffered_sends_are_right_where_ob1s_are_not(job, programs, check):
    done = job("sm", "-np", 2, programs / "point_to_point", check)
    assert (done.returncode, done.stdout) == (0, f"{check}\n"), done.stderr


def test_sends_that_have_been_waited_for_are_not_left_in_a_batch(job, programs):
    done = job("tcp", "-np", 2, programs / "point_to_point", "waited-sends")
    assert (done.returncode, done.stdout) == (0, "waited-sends\n"), done.stderr


@pytest.mark.parametrize("setting", [{}, {"osc_rdma_priority": 101}], ids=["default", "chosen"])
def test_without_sm_a_nodes_allocated_windows_are_left_to_osc_sm(job, programs, setting):
    done = job("tcp", "-np", 2, *mca(**setting), programs / "point_to_point", "allocated-window")
    assert done.returncode == 0 and ("rdma window" in done.stdout) == bool(setting)


def chosen_pmls(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return re.findall(r"select: component (\w+) selected", done.stderr)


@pytest.mark.parametrize("options, expected", [
    ({}, "ferry"),
    ({"pml": "ob1"}, "ob1"),
    ({"pml": "^ucx"}, "ferry"),
    ({"pml": "ob1,ferry"}, "ferry"),
    ({"btl": "ferry,self"}, "ferry"),
    ({"btl": "self,vader"}, "ob1"),
])
def test_ferrys_pml_is_the_default_wherever_its_btl_runs(job, programs, options, expected):
    done = job("sm", "-np", 2, *mca(pml_base_verbose=10, **options), programs / "point_to_point",
               "probes")
    assert chosen_pmls(done) == [expected] * 2
    assert "mca_pml_ferry.so is not used" not in done.stderr


def test_ob1_takes_over_in_another_release_of_open_mpi(job, programs):
    done = job("sm", "-np", 2, *mca(pml_base_verbose=10), "env",
               f"LD_PRELOAD={programs}/other_release.so", programs / "point_to_point", "probes")
    assert chosen_pmls(done) == ["ob1"] * 2 and carried(done, "sm") > 0
    assert done.stderr.count("since it was built for another release of Open MPI") == 1


def test_a_demand_for_the_pml_without_its_btl_fails_with_the_reason(job, programs):
    done = job("sm", "-np", 1, *mca(pml="ferry", btl="self"), programs / "point_to_point")
    assert done.returncode != 0 and "since ferry's BTL has not started" in done.stderr
