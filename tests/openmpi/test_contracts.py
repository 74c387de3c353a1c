"""What both Open MPI 4.1 and 5.0 ask of a BTL, beyond moving bytes between healthy ranks."""

import re
from pathlib import Path

import pytest
from launch import COMPONENTS, MPIRUN, mca, needs_namespace, run
from nodes import ON_NODES, WITH_A_NIC
from printed import carried, counters


@pytest.mark.parametrize("component", COMPONENTS)
def test_a_truncated_message_writes_nothing_beyond_its_buffer(job, pml, programs, component):
    done = job(component, "-np", 2, programs / "contracts", "truncate")
    assert carried(done, component, "one-sided") == 101_000


@needs_namespace
def test_a_dynamic_window_is_read_across_nodes_while_its_owners_change_it(job, pml, programs):
    done = job("tcp", "-np", 4, "--host", "node1:2,node2:2", *ON_NODES, programs / "contracts",
               "attach", inside=WITH_A_NIC)
    assert carried(done, "tcp", "one-sided") > 0


@needs_namespace
def test_a_programs_own_lock_is_not_taken_for_that_of_a_dynamic_window(job, programs):
    done = job("tcp", "-np", 2, "--host", "node1,node2", *ON_NODES,
               *mca(osc_rdma_acc_single_intrinsic=1), programs / "contracts", "imitate",
               inside=WITH_A_NIC)
    assert carried(done, "tcp", "one-sided") > 0


@pytest.mark.parametrize("component", COMPONENTS)
def test_a_job_outlives_a_child_that_it_has_disconnected_from(
        job, pml, programs, verdict, component):
    assert verdict(job(component, "-np", 1, programs / "contracts", "former-child")) == "survived"


def test_a_job_ends_with_a_child_that_it_is_still_connected_to(job, pml, programs):
    done = job("sm", "-np", 1, programs / "contracts", "connected-child")
    assert done.returncode != 0 and "is lost" in done.stderr


def test_a_program_that_was_started_without_a_launcher_reaches_its_child(prefix, pml, programs):
    env = {
        "OMPI_MCA_btl_ferry_base_report": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        "PRTE_ALLOW_RUN_AS_ROOT": "1",
        "PRTE_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    }
    done = run(prefix / "bin/ferry-openmpi", programs / "contracts", "spawn", env=env, seconds=60)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "component=sm sent=" in done.stderr


def test_ferrys_thread_hands_over_no_message_once_the_pml_has_gone(job, programs):
    settings = mca(btl_ferry_base_background_handlers=1, async_mpi_finalize=1, pml="ob1")
    done = job("tcp", "-np", 2, *settings, programs / "late_message")
    assert done.stdout == "dropped\n"
    assert counters(done)[1, 0]["received"].startswith("2/")


def test_the_plugin_declines_in_a_build_with_other_structures(job, programs):
    preload = ["env", f"LD_PRELOAD={programs}/other_layout.so"]
    done = job("sm", "-np", 2, *mca(btl="^tcp,openib,uct,ofi"), *preload, programs / "contracts",
               "imitate", env={"OMPI_MCA_osc": "rdma,sm"})
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stderr.count("whose opal_free_list_item_t has") == 1
    assert "Counters" not in done.stderr


def test_ferry_adds_nothing_to_the_environment_that_pmixs_thread_reads(job, programs):
    preload = ["env", f"LD_PRELOAD={programs}/environment_spy.so"]
    done = job("tcp", "-np", 2, *preload, programs / "contracts", "truncate")
    assert carried(done, "tcp", "one-sided") > 0
    libraries = {Path(path).name for path in re.findall("environment changed by (.*)", done.stderr)}
    assert libraries and not [name for name in libraries if "ferry" in name]


def test_libpmix_is_loaded_only_under_a_launcher(ring):
    traced = ["env", "LD_DEBUG=files", ring]
    alone, launched = run(*traced), run(MPIRUN, "-np", 1, *traced)
    assert (alone.returncode, launched.returncode) == (0, 0)
    assert "libpmix" not in alone.stderr and "libpmix" in launched.stderr
