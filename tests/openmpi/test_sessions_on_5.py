"""MPI Sessions, which start and end without the fences of MPI_Init and MPI_Finalize."""

import pytest
from launch import COMPONENTS, mca
from printed import carried


@pytest.mark.parametrize("component", COMPONENTS)
def test_a_rank_receives_from_peers_whose_sessions_have_ended(job, pml, programs, component):
    assert carried(job(component, "-np", 6, programs / "sessions", "outlive"), component) > 0


@pytest.mark.parametrize("component", COMPONENTS)
def test_a_second_session_may_add_threads(job, pml, programs, component):
    done = job(component, "-np", 2, "--bind-to", "none", programs / "sessions",
               "threads-after-session")
    assert carried(done, component) > 500_000


def test_threads_after_mpi_init_are_refused_with_the_setting_that_allows_them(job, pml, programs):
    command = ["-np", 2, "--bind-to", "none", programs / "sessions", "threads-after-init"]
    done = job("sm", *command)
    assert done.returncode != 0 and "Add --mca btl_ferry_base_thread_safe 1" in done.stderr
    assert carried(job("sm", *mca(btl_ferry_base_thread_safe=1), *command), "sm") > 500_000


def test_a_parent_that_has_restarted_open_mpi_reaches_a_new_child(job, pml, programs):
    done = job("sm", "-np", 1, programs / "sessions", "respawn", programs / "contracts", "spawn")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stderr.count("component=sm") == 2
