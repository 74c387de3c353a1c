"""Hosts and switches made of network namespaces, with the means to break what joins them.

The head holds the switches, routes between them, and runs mpirun.
"""

import ctypes
import json
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

HEAD = "10.99.0.254"
# Ferry never dials an address that it has itself, so it leaves the launcher's network alone.
ON_EVERY_HOST = "10.99.0.100"
CLONE_NEWNET = 0x40000000
SYN = "tcp flags & (syn | ack) == syn"
REJECT = "reject with tcp reset"


class Namespace:
    def __init__(self, name):
        self.name = name
        self.holder = subprocess.Popen(  # It ends with its input, and so with the test.
            ["unshare", "--net", "--uts", "sh", "-ec",
             f"hostname {name}; ip link set lo up; echo; exec cat"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE,
        )
        assert self.holder.stdout.readline()
        self.enter = ["nsenter", "--target", str(self.holder.pid), "--net", "--uts"]
        self.set({"ipv4/conf/all/rp_filter": 0, "ipv4/conf/default/rp_filter": 0,
                  "ipv6/conf/default/accept_dad": 0})

    def sh(self, script):
        done = subprocess.run([*self.enter, "sh", "-ec", script], capture_output=True, text=True)
        assert done.returncode == 0, script + done.stderr
        return done.stdout

    def set(self, settings):
        self.sh("\n".join(f"echo {v} >/proc/sys/net/{name}" for name, v in settings.items()))

    def call(self, function, *arguments):
        """On a thread that is in this network namespace."""
        def enter_and_call():
            with open(f"/proc/{self.holder.pid}/ns/net") as network:
                assert ctypes.CDLL(None).setns(network.fileno(), CLONE_NEWNET) == 0
            return function(*arguments)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(enter_and_call).result()

    def socket(self, *kind):
        return self.call(socket.socket, *kind)

    def add_rule(self, hook, rule, kind="filter"):
        self.sh(f"""nft 'add table inet fault
            add chain inet fault {hook} {{ type {kind} hook {hook} priority 0; }}
            add rule inet fault {hook} {rule}'""")

    def matched(self):
        """How many packets the rules have counted."""
        return sum(map(int, re.findall(r"counter packets (\d+)", self.sh("nft list ruleset"))))

    def heal(self):
        self.sh("nft flush ruleset")


class Host(Namespace):
    def __init__(self, head, number):
        super().__init__(f"node{number}")
        self.head = head
        self.number = number
        self.nics = 0
        self.plug("ctl", "control")
        self.sh(f"""
            echo 1 >/proc/sys/net/ipv6/conf/ctl/disable_ipv6
            ip link set ctl up
            ip address add {ON_EVERY_HOST}/24 dev ctl
            ip route add local 10.99.0.{number} dev lo
            ip route add {HEAD} dev ctl src 10.99.0.{number}
        """)

    def plug(self, nic, switch, mtu=1500):
        self.head.sh(f"""
            ip link show {switch} >/dev/null 2>&1 ||
                ip link add {switch} up type bridge mcast_snooping 0
            ip link add {self.name}-{nic} mtu {mtu} type veth \
                peer {nic} mtu {mtu} netns {self.holder.pid}
            ip link set {self.name}-{nic} master {switch} up
        """)

    def add_nic(self, switch, *addresses, mtu=1500):
        """eth0, eth1 and so on. In an address, {n} is the host's number."""
        nic = f"eth{self.nics}"
        self.nics += 1
        self.plug(nic, switch, mtu)
        self.sh(f"ip link set {nic} up")
        for address in addresses:
            self.sh(f"ip address add {address.format(n=self.number)} dev {nic}")

    def add_container_bridge(self):
        self.sh("""
            ip link add docker0 up type bridge
            ip address add 172.17.0.1/16 dev docker0
            ip link add container0 up master docker0 type veth peer container1
            echo 1 >/proc/sys/net/ipv6/conf/container1/disable_ipv6
            ip link set container1 up
        """)
        assert "172.17.0.1" in self.sh("ip address show up")

    def filter(self, match="", verdict="drop", nic="eth*"):
        """For the TCP packets that arrive by these interfaces."""
        self.add_rule("input", f'iifname "{nic}" meta l4proto tcp {match} counter {verdict}')

    def go_silent(self):
        self.filter()
        self.add_rule("output", 'oifname "eth*" meta l4proto tcp counter drop')

    def drop_large_packets(self, nic, above=1400):
        self.filter(f"meta length > {above}", nic=nic)

    def cable(self, nic, plugged):
        self.head.sh(f"ip link set {self.name}-{nic} {'up' if plugged else 'down'}")
        assert ("NO-CARRIER" in self.sh(f"ip link show {nic}")) != plugged

    def shape(self, nic, megabits):
        burst = max(megabits * 125, 1 << 17)  # A millisecond's worth, and two offloaded packets.
        self.sh(f"tc qdisc replace dev {nic} root tbf rate {megabits}mbit burst {burst} "
                "latency 50ms")

    def reset_connections(self, to="10.0.0.0/10"):
        """Returns how many there were."""
        return len(self.sh(f"ss -HKtn state established dst {to}").splitlines())

    def carried(self, nic):
        """Bytes, both ways."""
        counted = json.loads(self.sh(f"ip -json -stats link show {nic}"))[0]["stats64"]
        return counted["rx"]["bytes"] + counted["tx"]["bytes"]


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.head = Namespace("head")
        self.hosts = []
        self.jobs = []
        self.head.set({"ipv4/ip_forward": 1, "ipv6/conf/default/disable_ipv6": 1})
        self.head.sh(f"ip link add control up type bridge; ip address add {HEAD}/24 dev control")

    def add_hosts(self, count=2, networks=1, mtu=1500):
        """Hosts on 10.1.0.0/24 by eth0, on 10.2.0.0/24 by eth1, and so on."""
        for _ in range(count):
            host = Host(self.head, len(self.hosts) + 1)
            self.hosts.append(host)
            (self.folder / f"{host.name}.pid").write_text(str(host.holder.pid))
            for net in range(1, networks + 1):
                host.add_nic(f"net{net}", f"10.{net}.0.{{n}}/24", mtu=mtu)
        return self.hosts

    def send_packets_singly(self):
        """Turns segmentation offload off, so that filters see the sizes that a wire would."""
        for host in self.hosts:
            for nic in range(host.nics):
                host.sh(f"ip link set eth{nic} gso_max_segs 1")

    def matched(self):
        return sum(host.matched() for host in self.hosts)

    def heal(self):
        for host in self.hosts:
            host.heal()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for job in self.jobs:
            job.end()
        for each in [*self.hosts, self.head]:
            each.holder.communicate()
