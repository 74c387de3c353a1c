"""What a launch line or a site's file says about hosts and networks holds for a job over ferry."""

import re
from functools import partial
from pathlib import Path

import pytest
from cluster import HEAD
from job import Job


@pytest.fixture
def mpi_traffic(cluster, build, prefix):
    return partial(Job, cluster, build / "tests/mpi_checks", "traffic",
                   before=[prefix / "bin/ferry-openmpi"], mpi_yield_when_idle=1)


def test_a_job_keeps_to_the_networks_and_ports_that_open_mpi_was_given(
        cluster, mpi_traffic, tmp_path):
    host = cluster.add_hosts(networks=2)[0]
    (tmp_path / "site.conf").write_text("btl_tcp_if_exclude = lo,docker0,ctl,10.1.0.0/24\n")
    job = mpi_traffic(each=2, mca_base_param_files=tmp_path / "site.conf", btl="^openib",
                      btl_tcp_port_min_v4=6000, btl_tcp_port_range_v4=2).running()
    sockets = re.findall(r' (\S+):(\d+) .*"mpi_checks"', host.sh("ss -Hltnp"))
    assert {port for _, port in sockets} == {"6000", "6001"}
    assert all(address == "10.2.0.1" or "eth1" in address for address, _ in sockets)
    job.advances()
    job.finish()
    assert host.carried("eth0") < 10_000 < host.carried("eth1")


def test_the_check_tries_only_what_a_job_with_its_launch_line_would_use(cluster, prefix):
    host = cluster.add_hosts(networks=2)[0]
    check = Job(cluster, prefix / "bin/ferry-check", before=[prefix / "bin/ferry-openmpi"],
                btl_ferry_tcp_if_include="eth1").finish()
    assert "10.2.0.0/24" in check.stdout and "10.1.0" not in check.stdout
    assert host.carried("eth0") < 10_000 < host.carried("eth1")


@pytest.mark.parametrize("settings", [{}, {"btl": "^openib"}])
def test_a_host_without_ferry_is_named_at_once(cluster, mpi_traffic, prefix, tmp_path, settings):
    cluster.add_hosts()
    agent = tmp_path / "enter_without_ferry"
    agent.write_text(f"""#!/bin/sh
        exec unshare --mount sh -ec '[ "$2" != node2 ] || mount -t tmpfs none "$0"; exec "$@"' \\
            '{prefix}' '{Path(__file__).with_name("enter_host")}' "$@"
    """)
    agent.chmod(0o755)
    job = mpi_traffic(plm_rsh_agent=agent, **settings).wait()
    assert job.returncode != 0
    assert re.search(r"not installed.*Host: +node2\n.*Component: ferry", job.stderr, re.S)


@pytest.mark.parametrize("is_apart", [False, True])
def test_a_reset_of_a_whole_network_ends_a_job_only_if_the_launcher_is_on_it(
        cluster, mpi_traffic, is_apart):
    host = cluster.add_hosts()[0]
    cluster.head.sh("ip address add 10.1.0.254/24 dev net1")
    job = mpi_traffic(oob_tcp_if_include="10.99.0.0/24" if is_apart else "10.1.0.0/24",
                      btl_tcp_if_include="10.1.0.0/24").running()
    launcher = HEAD if is_apart else "10.1.0.254"
    assert "orted" in host.sh(f"ss -Htnp state established dst {launcher}")
    assert host.reset_connections("10.1.0.0/24") >= (1 if is_apart else 2)
    if is_apart:
        job.advances()
        job.finish()
    else:
        assert job.wait().returncode != 0
