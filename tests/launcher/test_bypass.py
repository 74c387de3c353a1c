"""Through ferry-openmpi, ferry carries everything, or one line says what is used in its place."""

import re
import shutil

import pytest
from launch import MPIRUN, mca, needs_namespace, run
from printed import carried, counters

pytestmark = needs_namespace  # Open MPI's own transports take no notice of the tests' filter.

# In Open MPI 4.1's spelling, and then in 5.0's.
ANY_DEVICE = ("--mca pml_ucx_tls any --mca pml_ucx_devices any "
              "--mca opal_common_ucx_tls any --mca opal_common_ucx_devices any")


@pytest.fixture
def wrapper(prefix):
    return prefix / "bin/ferry-openmpi"


@pytest.fixture
def job(wrapper, build):
    def start(options, *checks, before=(), **more):
        return run(wrapper, MPIRUN, "--oversubscribe", "-np", 2, *options.split(), *before,
                   build / "tests/mpi_checks", *checks, **more)

    return start


def lines_of_ferry(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return re.findall(r"^ferry.*", done.stderr, re.M)


@pytest.mark.parametrize("options, component", [
    ("--mca btl ^openib", "sm"),
    ("--mca btl ferry,self,tcp", "sm"),
    ("--mca btl ^vader,openib", "tcp"),
    (f"--mca osc rdma,ucx {ANY_DEVICE}", "sm"),
])
def test_ferry_carries_messages_and_windows_under_usual_options(job, options, component):
    done = job(f"{options} --mca btl_ferry_base_report 1", "datatypes", "windows")
    assert carried(done, component) > 0 and carried(done, component, "one-sided") > 6_000_000
    assert len(lines_of_ferry(done)) == 2 and {(0, 1), (1, 0)} <= set(counters(done))


def test_an_excluded_btl_does_not_take_ports_from_ferrys_range(job):
    ports = "--mca btl_tcp_port_min_v4 7200 --mca btl_tcp_port_range_v4 2"
    done = job(f"--mca btl ^openib --mca btl_tcp_if_include lo {ports}", "datatypes")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("options, check, expected", [
    ("--mca btl self,vader", "datatypes", "btl/(vader|sm) in place of ferry, .* leaves ferry out"),
    ("--mca btl ^ferry,ofi,uct,openib", "datatypes", "btl/(vader|sm).* leaves ferry out"),
    ("--mca btl ferry,self,vader --mca pml ob1", "datatypes", "btl/(vader|sm) .* for some ranks"),
    (f"--mca pml ucx {ANY_DEVICE}", "datatypes", "pml/ucx carries messages in place of ferry"),
    (f"--mca osc ucx {ANY_DEVICE}", "windows", "osc/ucx carries a window in place of ferry"),
    ("--mca coll_sm_priority 100", "datatypes", "coll/sm carries collectives in place of ferry"),
], ids=["btl-list", "btl-excluded", "btl-beside", "pml", "osc", "coll"])
def test_what_is_used_in_ferrys_place_is_named_in_one_line(job, options, check, expected):
    [line] = lines_of_ferry(job(options, check))
    assert re.search(expected, line)


def test_beside_ferrys_pml_a_btl_is_named_only_if_it_can_take_windows(job):
    lines = lines_of_ferry(job("--mca btl ferry,self,vader", "datatypes"))
    has_atomics = run("pkg-config", "--modversion", "ompi").stdout.startswith("4.")
    assert ["for some windows" in line for line in lines] == [True] * has_atomics


def test_a_btl_that_takes_over_when_ferry_cannot_start_is_named(job):
    done = job("--mca btl ferry,self,vader --mca btl_ferry_base_report maybe", "datatypes")
    cause, consequence = lines_of_ferry(done)
    assert "maybe" in cause and "since ferry did not load or start on" in consequence


def test_the_wrapper_stands_down_other_transports_without_replacing_the_sites_lists(wrapper):
    done = run(wrapper, "env", env={"OMPI_MCA_coll_ucc_enable": "1"})
    exported = dict(re.findall(r"^OMPI_MCA_((?:osc|coll)\w*)=(.*)", done.stdout, re.M))
    assert exported == {"osc_ucx_priority": "0", "coll_fca_enable": "0", "coll_hcoll_enable": "0",
                        "coll_ucc_enable": "1"}


@pytest.mark.heavy
@pytest.mark.skipif(not shutil.which("mpiexec.hydra"), reason="needs MPICH")
@pytest.mark.parametrize("command, named", [
    ("mpiexec.hydra -localhost 127.0.0.1 -np 2 true", "mpiexec.hydra"),
    ("env A=1 timeout 60 mpichversion", "mpichversion"),
])
def test_mpichs_commands_run_with_one_line_that_says_so(wrapper, command, named):
    [line] = lines_of_ferry(run(wrapper, *command.split()))
    assert line.startswith(f"ferry-openmpi: {named} belongs to MPICH")


def test_a_job_in_an_open_mpi_that_the_wrapper_could_not_see_still_runs(job, build):
    done = job("", "datatypes", before=["env", f"LD_PRELOAD={build}/tests/other_version.so"])
    assert "uses its own BTLs in place of ferry" in lines_of_ferry(done)[0]
    assert done.stdout == "ok datatypes\n"


def test_a_wrapper_without_its_plugin_says_so_and_runs_the_job(wrapper, build, tmp_path):
    done = run(shutil.copy(wrapper, tmp_path), MPIRUN, "--oversubscribe", "-np", 2,
               *mca(pml="ob1", btl="self,vader"), build / "tests/mpi_checks", "datatypes")
    [line] = lines_of_ferry(done)
    assert "its plugin is not installed on" in line and done.stdout == "ok datatypes\n"
