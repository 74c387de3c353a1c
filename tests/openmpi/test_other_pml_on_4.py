"""Windows over ferry beside another PML. Open MPI 5.0.7 starts no BTL in that case."""

from launch import mca


def test_a_lost_window_ends_the_job_under_a_pml_that_takes_no_errors(job, programs):
    ucx = mca(pml="ucx", pml_ucx_tls="any", pml_ucx_devices="any", osc="rdma")
    done = job("tcp", "-np", 2, *ucx, programs / "contracts", "put", env={"UCX_TLS": "posix,self"})
    assert done.returncode != 0
    assert "is lost" in done.stderr and "so ferry ends the job" in done.stderr
