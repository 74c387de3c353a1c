"""ferry-check names the hosts, the addresses and the cause of each kind of fault."""

import json
import re
import shutil

import pytest
from cluster import ON_EVERY_HOST, REJECT, SYN
from job import Job, on
from launch import LOCKED, mca
from shapes import behind_nat, routed, with_a_container_bridge

BOTH_WAYS = {"node1": ["node2"], "node2": ["node1"]}


@pytest.fixture
def check(cluster, build):
    """The launcher's own network has one address on every host, and is left out."""

    def run(*arguments, each=1, before=(), exclude="ctl", **settings):
        return Job(cluster, *before, build / "tools/ferry-check", "--deadline", 40, *arguments,
                   each=each, btl_tcp_if_exclude=exclude, **settings).wait()

    return run


def report_of(job, passed):
    report = json.loads(job.stdout)
    assert (report["passed"], job.returncode == 0, report["unfinished"]) == (passed, passed, None)
    return report


def only_finding(report, cause):
    assert [finding["cause"] for finding in report["findings"]] == [cause]
    return report["findings"][0]


def sources(finding):
    return {place["host"]: place["from"] for place in finding["hosts"]}


def addresses(finding):
    return {place["host"]: place["addresses"] for place in finding["hosts"]}


def states(report):
    return {(pair["from"], pair["to"]): pair["state"] for pair in report["pairs"]
            if pair["from"] != pair["to"]}


def measured(report):
    return {(link["from"], link["component"], link["address"]) for link in report["links"]
            if link["works"]}


def test_every_component_and_network_of_a_healthy_cluster_carries_traffic(cluster, check):
    hosts = cluster.add_hosts(3, networks=2)
    job = check("--json", each=2)
    report = report_of(job, passed=True)
    assert (report["findings"], job.stderr) == ([], "")
    assert {pair["state"] for pair in report["pairs"]} == {"works"}
    assert measured(report) == {
        *((host.name, "sm", "") for host in hosts),
        *((host.name, "tcp", f"10.{net}.0.{other.number}")
          for host in hosts for other in hosts for net in (1, 2) if other is not host)}
    assert all(host.carried(nic) > 100_000 for host in hosts for nic in ("eth0", "eth1"))
    assert all(path["works"] for path in report["paths"])
    assert sum(path["address"].startswith("fe80:") for path in report["paths"]) == 12


@pytest.mark.alone
def test_each_network_is_measured_by_itself(cluster, check):
    for host in cluster.add_hosts(networks=2):
        host.shape("eth1", 50)
    links = report_of(check("--json"), passed=True)["links"]
    assert [0 < link["gigabits"] < 0.1 for link in links] == [
        link["address"].startswith("10.2.") for link in links]
    assert len(links) == 4


def test_a_firewall_on_every_host_is_named(cluster, check):
    for host in cluster.add_hosts():
        host.filter()
    report = report_of(check("--json", each=2), passed=False)
    finding = only_finding(report, "firewall")
    assert sources(finding) == BOTH_WAYS
    assert addresses(finding) == {"node1": ["10.1.0.1"], "node2": ["10.1.0.2"]}
    assert finding["detail"] == "no answer" and "btl_tcp_port_min_v4" in finding["cure"]
    assert "exclude" not in finding["cure"]  # There is no other network.
    assert set(states(report).values()) == {"no-path"}
    assert cluster.matched() > 0


def test_the_cure_for_a_firewall_works(cluster, check):
    for host in cluster.add_hosts():
        host.filter(f"{SYN} tcp dport != 7000-7001", REJECT)
    assert only_finding(report_of(check("--json"), False), "firewall")["detail"] == (
        "Connection refused")
    cured = check("--json", each=2, btl_tcp_port_min_v4=7000, btl_tcp_port_range_v4=2)
    assert report_of(cured, passed=True)["findings"] == []


@pytest.mark.parametrize("net", [1, 2])
@pytest.mark.parametrize("cause", ["firewall", "mtu"])
def test_one_spoilt_network_of_two_is_named_and_can_be_left_out(cluster, check, cause, net):
    nic, subnet = f"eth{net - 1}", f"10.{net}.0.0/24"
    for host in cluster.add_hosts(networks=2, mtu=9000):
        host.drop_large_packets(nic, above=1500) if cause == "mtu" else host.filter(nic=nic)
    cluster.send_packets_singly()
    report = report_of(check("--json"), passed=True)
    finding = only_finding(report, cause)
    assert (finding["network"], finding["interfaces"]) == (subnet, [nic])
    assert sources(finding) == BOTH_WAYS
    assert addresses(finding) == {"node1": [f"10.{net}.0.1"], "node2": [f"10.{net}.0.2"]}
    assert ("MTU 9000" in finding["detail"]) == (cause == "mtu")
    assert set(states(report).values()) == {"partly"}
    assert measured(report) == {("node1", "tcp", f"10.{3 - net}.0.2"),
                                ("node2", "tcp", f"10.{3 - net}.0.1")}
    assert cluster.matched() > 0

    left_out = re.search(r"add (\S+) to btl_tcp_if_exclude", finding["cure"])[1]
    assert report_of(check("--json", exclude=f"ctl,{left_out}"), passed=True)["findings"] == []


@pytest.mark.parametrize("above, passed", [(1400, True), (1000, False)])
def test_an_only_network_that_drops_large_packets_passes_if_ferry_can_use_it(
        cluster, check, above, passed):
    for host in cluster.add_hosts():
        host.drop_large_packets("eth0", above)
    cluster.send_packets_singly()
    report = report_of(check("--json"), passed)
    finding = only_finding(report, "mtu")
    assert sources(finding) == BOTH_WAYS
    assert finding["detail"] == "small packets pass, but large ones are dropped, with MTU 1500"
    assert len(measured(report)) == (2 if passed else 0)


def test_a_container_bridge_is_named_as_a_duplicate(cluster, check):
    with_a_container_bridge(cluster)
    report = report_of(check("--json"), passed=True)
    finding = only_finding(report, "duplicate-address")
    assert addresses(finding) == {"node1": ["172.17.0.1"], "node2": ["172.17.0.1"]}
    assert "add docker0 to btl_tcp_if_exclude" in finding["cure"]
    assert set(states(report).values()) == {"works"}


def test_two_hosts_with_the_same_only_address_have_no_path(cluster, check):
    for host in cluster.add_hosts(networks=0):
        host.add_nic("net1", "10.1.0.7/24")
    report = report_of(check("--json", exclude="ctl,fe80::/10"), passed=False)
    assert [finding["cause"] for finding in report["findings"]] == [
        "no-shared-network", "duplicate-address"]
    assert addresses(report["findings"][1]) == {"node1": ["10.1.0.7"], "node2": ["10.1.0.7"]}


def test_a_host_that_can_dial_but_not_be_dialed_is_named(cluster, check):
    cluster.add_hosts(3)[1].filter(SYN)
    report = report_of(check("--json"), passed=False)
    assert sources(only_finding(report, "one-way")) == {"node2": ["node1", "node3"]}
    assert {pair for pair, state in states(report).items() if state != "works"} == {
        ("node1", "node2"), ("node3", "node2")}


def test_a_host_that_accepts_and_never_answers_is_told_from_a_firewall(cluster, check):
    cluster.add_hosts(networks=2)[1].filter("tcp flags & psh == psh", nic="eth1")
    finding = only_finding(report_of(check("--json"), passed=True), "stalled")
    assert (finding["network"], sources(finding)) == ("10.2.0.0/24", BOTH_WAYS)
    assert cluster.matched() > 0


def test_a_fabric_that_makes_no_link_is_named_beside_a_tcp_that_works(cluster, build, check):
    cluster.add_hosts()
    plugins = cluster.folder / "plugins"
    plugins.mkdir()
    shutil.copy(build / "tests/ferry_btl_unwired.so", plugins)
    path = f"FERRY_MCA_mca_base_component_path={plugins}:{build}/ferry"
    report = report_of(check("--json", before=[*LOCKED.split(), "env", path]), passed=True)
    fabric, memlock = report["findings"]
    assert (fabric["cause"], fabric["detail"], sources(fabric)) == ("fabric", "unwired", BOTH_WAYS)
    assert memlock["cause"] == "memlock-limit" and "unwired cannot pin" in memlock["detail"]
    assert {component for _, component, _ in measured(report)} == {"tcp"}


def test_a_strict_check_fails_for_a_fault_that_leaves_a_path(cluster, check):
    host = cluster.add_hosts(networks=2)[1]
    assert report_of(check("--json", "--strict"), passed=True)["findings"] == []
    host.filter(SYN, REJECT, nic="eth1")
    job = check("--strict")
    assert job.returncode == 1 and "fails under --strict" in job.stdout and "10.2.0.2" in job.stdout


def test_a_pulled_cable_is_told_from_a_firewall(cluster, check):
    cluster.add_hosts(networks=2)[1].cable("eth1", False)
    finding = only_finding(report_of(check("--json"), passed=True), "no-route")
    assert (finding["network"], sources(finding)) == ("10.2.0.0/24", BOTH_WAYS)


def test_routed_hosts_pass_though_their_link_local_addresses_do_not(cluster, check):
    routed(cluster)
    report = report_of(check("--json"), passed=True)
    assert report["findings"] == []
    assert {(path["network"], path["works"]) for path in report["paths"]} == {
        ("routed", True), ("fe80::/64", False)}


def test_nat_is_named_only_under_a_strict_source_check(cluster, check):
    behind_nat(cluster)
    assert report_of(check("--json"), passed=True)["findings"] == []
    strict = report_of(check("--json", btl_tcp_source_check="strict"), passed=False)
    assert sources(only_finding(strict, "source-rewritten")) == BOTH_WAYS


def test_a_firewall_is_named_on_hosts_with_many_link_local_addresses(cluster, check):
    for host in cluster.add_hosts(networks=1):
        for _ in range(7):
            host.add_nic("net1")
        host.filter()
    report = report_of(check("--json"), passed=False)
    assert sources(only_finding(report, "firewall")) == BOTH_WAYS
    assert [path["detail"] for path in report["paths"]].count("no answer") == 18


def test_dead_addresses_do_not_keep_a_host_with_few_descriptors_from_the_rest(cluster, check):
    for host in cluster.add_hosts(networks=0):
        host.add_nic("net1", *(f"10.1.{number}.{{n}}/24" for number in range(24)))
        host.add_nic("net2", "10.2.0.{n}/24")
        host.filter(nic="eth0")
    report = report_of(check("--json", before=on(0, "ulimit -n 70")), passed=True)
    assert ("node1", "tcp", "10.2.0.2") in measured(report)
    assert {path["detail"] for path in report["paths"] if path["address"].startswith("10.")} == {
        "works", "no answer"}


def test_a_network_that_only_some_hosts_are_on_is_not_blamed_on_a_firewall(cluster, check):
    cluster.add_hosts()[1].add_nic("net2", "10.2.0.2/24")
    finding = only_finding(report_of(check("--json"), passed=True), "not-routed")
    assert addresses(finding) == {"node2": ["10.2.0.2"]} and "exclude" not in finding["cure"]


def test_a_warning_that_every_host_has_is_one_finding(cluster, check):
    cluster.add_hosts(3)
    finding = only_finding(report_of(check("--json", exclude="ctl,docker0"), True), "setting")
    assert len(finding["hosts"]) == 3 and "nothing matches docker0" in finding["detail"]


def test_a_range_with_too_few_ports_for_a_host_is_named(cluster, check):
    cluster.add_hosts()
    job = check("--json", each=[1, 2], btl_tcp_port_min_v4=7000, btl_tcp_port_range_v4=1)
    finding = only_finding(report_of(job, passed=False), "cannot-open")
    assert sources(finding) == {"node2": []} and "No port from 7000" in finding["detail"]


def test_a_low_limit_on_descriptors_is_named_on_its_host(cluster, check):
    cluster.add_hosts()
    report = json.loads(check("--json", before=on("node2", "ulimit -n 35")).stdout)
    finding = only_finding(report, "descriptor-limit")
    assert sources(finding) == {"node2": []} and "ulimit -Hn is 35" in finding["detail"]


def test_refused_cross_memory_attach_is_named_on_its_host(cluster, build, check):
    cluster.add_hosts()
    job = check("--json", each=2, before=on("node2", f'exec "{build}/tests/without_attach" "$@"'))
    assert sources(only_finding(report_of(job, True), "attach-refused")) == {"node2": []}


def test_hosts_with_no_component_in_common_are_named(cluster, check):
    cluster.add_hosts()
    job = check("--json", before=on("node2", "export FERRY_MCA_btl=sm,self"))
    assert sources(only_finding(report_of(job, False), "no-shared-component")) == BOTH_WAYS


def test_a_host_where_ferry_cannot_open_is_named_and_the_others_are_checked(cluster, check):
    cluster.add_hosts(3)
    report = report_of(check("--json", before=on("node2", "export FERRY_MCA_btl=tpc")), False)
    finding = only_finding(report, "cannot-open")
    assert sources(finding) == {"node2": []} and "There is no component tpc" in finding["detail"]
    assert measured(report) == {("node1", "tcp", "10.1.0.3"), ("node3", "tcp", "10.1.0.1")}


def test_a_rank_that_never_comes_ends_the_check_at_its_deadline(cluster, build):
    cluster.add_hosts()
    job = Job(cluster, *on("node2", "exec sleep 1000"), build / "tools/ferry-check",
              "--deadline", 10).wait()
    assert job.returncode != 0
    assert "the deadline came while waiting for all ranks to start" in " ".join(job.stdout.split())


@pytest.mark.alone
def test_sixteen_hosts_with_several_faults_fit_one_screen(cluster, build):
    hosts = cluster.add_hosts(16, networks=2)
    for host in hosts:
        host.filter(nic="eth1")
    hosts[4].filter(SYN, REJECT, nic="eth0")
    job = Job(cluster, build / "tools/ferry-check", *mca(btl="tcp,sm,self")).wait()
    lines = job.stdout.splitlines()
    assert len(lines) <= 44 and max(map(len, lines)) <= 80, job.stdout
    assert "\x1b" not in job.stdout and job.returncode != 0
    assert [line.find("X") for line in lines[2:18]] == [28] * 4 + [-1] + [28] * 11
    for words in ("on 10.2.0.0/24 (eth1): no answer",
                  "from all others to node[1-16] at 10.2.0.[1-16]",
                  "from all others to node5 at 10.1.0.5", f"on node[1-16] at {ON_EVERY_HOST}",
                  "No path in 15 of"):
        assert words in job.stdout
