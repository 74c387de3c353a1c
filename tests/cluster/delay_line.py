"""A link between two hosts that holds every packet for a while, and loses none."""

import fcntl
import os
import select
import struct
import threading
import time
from collections import deque

import pytest

TUNSETIFF = 0x400454CA
IFF_TUN, IFF_NO_PI = 0x0001, 0x1000


def open_tun():
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", b"tun0", IFF_TUN | IFF_NO_PI))
    return device


class DelayLine:
    """tun0 on both hosts, in 10.8.0.0/24. `delay` is one way, in seconds, and may be changed."""

    def __init__(self, hosts, delay):
        if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
            pytest.skip("needs /dev/net/tun")
        self.delay = delay
        self.packets = 0
        self.ends = [host.call(open_tun) for host in hosts]
        for host in hosts:
            host.sh(f"""
                echo 1 >/proc/sys/net/ipv6/conf/tun0/disable_ipv6
                ip address add 10.8.0.{host.number}/24 dev tun0
                ip link set tun0 txqueuelen 10000 up
            """)
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self.forward)

    def forward(self):
        queue = deque()
        while not self.stopping.is_set():
            pause = min(queue[0][0] - time.monotonic(), 0.1) if queue else 0.1
            for end in select.select(self.ends, [], [], max(pause, 0))[0]:
                other = self.ends[1 - self.ends.index(end)]
                queue.append((time.monotonic() + self.delay, other, os.read(end, 2048)))
            while queue and queue[0][0] <= time.monotonic():
                os.write(*queue.popleft()[1:])
                self.packets += 1

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.thread.join()
        for end in self.ends:
            os.close(end)
