"""User-level fault mitigation: jobs that go on after one of their ranks has failed."""

import pytest
from launch import COMPONENTS, mca, needs_namespace
from nodes import ON_NODES, WITH_A_NIC

ULFM = ["--with-ft", "ulfm"]
ACROSS_NODES = ["-np", 2, "--host", "node1,node2", *ON_NODES]


@needs_namespace
def test_a_rank_outlives_a_remote_peer_that_it_has_only_received_from(job, programs, verdict):
    done = job("tcp", *ULFM, *ACROSS_NODES, programs / "ulfm", "only-receive", inside=WITH_A_NIC)
    assert verdict(done) == "survived"
    assert "is lost" in done.stderr


def test_the_survivors_of_a_death_during_a_get_shrink_and_finalize(job, programs):
    # After a death, the launcher's fence in MPI_Finalize hangs now and then, whatever the BTL.
    done = job("tcp", *ULFM, *mca(async_mpi_finalize=1), "-np", 3, programs / "ulfm",
               "die-during-get")
    assert done.stdout == "survived\n" * 2, done.stderr


def test_a_cancelled_receive_is_not_written_when_its_sender_comes_back(job, programs, verdict):
    done = job("tcp", *ULFM, "-np", 2, programs / "ulfm", "return-during-get")
    assert verdict(done) == "survived"


@pytest.mark.parametrize("component", COMPONENTS)
def test_a_failed_send_is_not_read_when_its_receiver_comes_back(job, programs, verdict, component):
    done = job(component, *ULFM, "-np", 2, programs / "ulfm", "return-to-sends")
    assert verdict(done) == "survived"


@pytest.mark.parametrize("component", COMPONENTS)
def test_a_rank_that_was_taken_for_dead_takes_no_other_with_it(job, programs, verdict, component):
    done = job(component, *ULFM, "-np", 2, programs / "ulfm", "return-after-verdict")
    assert verdict(done) == "survived"
    assert done.stderr.count("I have been reported dead") == 1


@pytest.mark.parametrize("check", ["put-to-killed", "put-to-silent"])
def test_a_put_to_a_failed_rank_completes(job, programs, verdict, check):
    assert verdict(job("tcp", *ULFM, "-np", 2, programs / "ulfm", check)) == "flushed"


def test_a_get_from_a_failed_ranks_window_never_passes_for_done(job, programs, tmp_path):
    done = job("tcp", *ULFM, "-np", 2, programs / "ulfm", "get-from-killed")
    assert "Open MPI's windows cannot report that" in done.stderr
    assert not (tmp_path / "verdict").exists()


def test_the_failure_detector_may_have_a_thread(job, programs, verdict):
    detector = mca(mpi_ft_detector=1, mpi_ft_detector_thread=1)
    done = job("sm", *ULFM, *detector, "-np", 2, programs / "ulfm", "only-talk")
    assert verdict(done) == "talked"
