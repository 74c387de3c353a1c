"""Makes mpirun take this host for several nodes."""

from launch import SOURCE, mca

AGENT = SOURCE / "tests/launcher/as_host"
ON_NODES = ["--map-by", "slot", "--bind-to", "none", *mca(plm_rsh_agent=AGENT)]
# Open MPI 5's launcher crashes if it has to start daemons with only loopback.
WITH_A_NIC = ["unshare", "--net", "sh", "-ec", """
    ip link set lo up; ip link add name near up type veth peer name far; ip link set dev far up
    ip address add 10.9.0.1/24 dev near; exec "$@"
""", "-"]
