"""Unmodified MPI programs over the provider, under each MPI that loads it."""

import re

import pytest
from launch import COMPONENTS
from nodes import AGENT, WITH_A_NIC
from printed import carried, expect_ok


def only(*names):
    return pytest.mark.parametrize("mpi", [pytest.param(name, marks=pytest.mark.heavy)
                                           for name in names], indirect=True)


@pytest.mark.parametrize("component", COMPONENTS)
def test_messages_wildcards_and_collectives_are_right(mpi, component):
    checks = ["wildcards", "collectives", "ring", "datatypes"]
    done = mpi(component, 3, *checks)
    expect_ok(done, *checks)
    assert carried(done, component) > 5_000_000
    assert carried(done, component, "one-sided") > 15_000_000


@pytest.mark.parametrize("component", COMPONENTS)
def test_windows_are_right(mpi, component):
    done = mpi(component, 3, "windows", "dynamic")
    expect_ok(done, "windows", "dynamic")
    assert carried(done, component, "one-sided") > 3 * 6_000_000


@pytest.mark.parametrize("component", COMPONENTS)
def test_threads_send_at_once(mpi, component):
    done = mpi(component, 2, "threads")
    expect_ok(done, "threads")
    assert carried(done, component) > 0


@pytest.mark.long
@pytest.mark.alone
@pytest.mark.parametrize("component", COMPONENTS)
def test_a_message_beyond_2_gib_arrives(mpi, component):
    done = mpi(component, 2, "huge", seconds=600)
    expect_ok(done, "huge")
    assert carried(done, component, "one-sided") > 2**31


@pytest.mark.parametrize("component", COMPONENTS)
def test_ferry_explains_a_lost_peer_before_the_program_sees_the_error(mpi, component):
    done = mpi(component, 2, "vanish", seconds=90)
    assert done.returncode != 0
    assert re.search(r"^ferry \(rank 0 .*\): The peer, rank 1 on \S+, is lost", done.stderr, re.M)


def test_a_misspelt_parameter_is_reported_once_and_a_bad_value_ends_the_job(mpi):
    done = mpi("sm", 3, env={"FERRY_MCA_btl_tcp_if_inclde": "lo"})
    assert done.returncode == 0
    assert done.stderr.count("Did you mean btl_tcp_if_include?") == 1
    done = mpi("sm", 3, env={"FERRY_MCA_btl_tcp_source_check": "maybe"})
    assert done.returncode != 0 and "one of relaxed, strict" in done.stderr


@only("mpich", "intel")
def test_the_mpis_own_shared_memory_can_be_had_back(mpi):
    done = mpi("sm", 2, "datatypes", env={"MPIR_CVAR_NOLOCAL": "0", "I_MPI_FABRICS": "shm:ofi"})
    expect_ok(done, "datatypes")
    assert "Counters at the close" in done.stderr
    assert sum(map(int, re.findall(r"sent=\d+/(\d+)B", done.stderr))) < 100_000


@only("openmpi5")
def test_ranks_on_hosts_that_inherit_no_variables_use_the_provider(mpi, tmp_path):
    agent = tmp_path / "agent"
    agent.write_text(f'#!/bin/sh\nexec env -i PATH="$PATH" HOME="$HOME" {AGENT} "$@"\n')
    agent.chmod(0o755)
    options = ["--host", "node1,node2", "--prtemca", "plm_ssh_agent", agent, "--bind-to", "none",
               "-x", "FERRY_MCA_btl", "-x", "FERRY_MCA_btl_base_report"]
    done = mpi("tcp", 2, "datatypes", "windows", options=options, inside=WITH_A_NIC)
    expect_ok(done, "datatypes", "windows")
    assert carried(done, "tcp") > 0 and "on node2" in done.stderr
