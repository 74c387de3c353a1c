"""Device buffers, through an accelerator whose memory faults if the CPU touches it."""

import pytest
from gpu import DEVICE_BYTES
from launch import COMPONENTS, mca
from printed import carried


@pytest.mark.parametrize("check", DEVICE_BYTES)
@pytest.mark.parametrize("component", COMPONENTS)
def test_device_memory_is_staged_through_the_host(job, pml, programs, component, check):
    done = job(component, "-np", 2, programs / "devices", check)
    assert carried(done, component) > 0
    assert int(done.stdout) == DEVICE_BYTES[check]


def test_ferrys_thread_stages_device_memory_too(job, pml, programs):
    settings = mca(btl_ferry_base_background_handlers=1)
    done = job("tcp", "-np", 2, *settings, programs / "devices", "receive")
    assert carried(done, "tcp", "one-sided" if pml == "ob1" else "sent") > 9_000_000
    assert int(done.stdout) == DEVICE_BYTES["receive"]
