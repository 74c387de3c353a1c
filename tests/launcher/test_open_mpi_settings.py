"""A job within Open MPI and ferry's own programs take a setting from wherever Open MPI would."""

import json
import re

import pytest
from launch import MPIRUN, info, mca, needs_namespace, run
from printed import by_name, says

pytestmark = needs_namespace  # Outside one, the tests' own filter would be the strongest.

IS_OPEN_MPI_4 = ") 4." in run(MPIRUN, "--version").stdout
VALUE = "lo,nonesuch0"


@pytest.fixture
def launch(prefix, tmp_path):
    """Through the wrapper, with a home and a system folder of the test's own."""
    def start(*arguments, **env):
        folders = {"HOME": str(tmp_path), "OPAL_SYSCONFDIR": str(tmp_path / "etc")}
        return run("env", "-C", tmp_path, prefix / "bin/ferry-openmpi", MPIRUN, "--oversubscribe",
                   *arguments, env={**folders, **env})

    return start


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize("name", ["btl_tcp_if_include", "btl_ferry_tcp_if_include"])
@pytest.mark.parametrize("file, options", [
    (None, f"--mca {{name}} {VALUE}"),
    (None, f"-x OMPI_MCA_{{name}}={VALUE}"),
    (".openmpi/mca-params.conf", ""),
    ("etc/openmpi-mca-params.conf", ""),
    ("etc/openmpi-mca-params-override.conf",
     "--mca {name} lo --mca mca_base_suppress_override_warning 1"),
    ("listed.conf", "--mca mca_base_param_files absent.conf,listed.conf"),
    ("job.tune", "--tune job.tune"),
], ids=["option", "exported", "user", "system", "override", "listed", "tune"])
def test_a_job_and_ferry_info_find_a_setting_in_the_same_place(
        launch, build, prefix, tmp_path, name, file, options):
    if file:
        form = "--mca {} {}\n" if file.endswith(".tune") else "{} = {}\n"
        write(tmp_path / file, form.format(name, VALUE))
    line = ["-np", 1, *options.format(name=name).split()]

    shown = launch(*line, prefix / "bin/ferry-info", "--json")
    found = by_name(json.loads(shown.stdout)["parameters"])["btl_tcp_if_include"]
    assert found["value"] == VALUE
    # Open MPI 5's launcher reads a --tune file itself, and passes on only the values.
    is_variable = file is None or (file == "job.tune" and not IS_OPEN_MPI_4)
    assert (f"OMPI_MCA_{name}" if is_variable else f"{file}, line 1") in found["origin"]

    job = launch(*line, build / "tests/mpi_checks")
    assert job.returncode == 0
    assert f'{name} = "{VALUE}" ({found["origin"]}), nothing matches nonesuch0' in job.stderr


def test_no_file_is_read_where_open_mpi_reads_none(launch, prefix, tmp_path):
    write(tmp_path / "etc/openmpi-mca-params.conf", "btl_tcp_port_min_v4 = 7000\n")

    def shown(*options):
        report = json.loads(launch("-np", 1, *options, prefix / "bin/ferry-info", "--json").stdout)
        return (by_name(report["parameters"])["btl_tcp_port_min_v4"]["value"],
                str(tmp_path / "etc/openmpi-mca-params.conf") in report["open_mpi_files"])

    assert shown() == ("7000", True)
    assert shown(*mca(mca_base_param_files="none")) == ("0", False)


@pytest.mark.parametrize("file, env", [
    ("moved/etc/openmpi-mca-params.conf", {"OPAL_PREFIX": "~/moved"}),
    ("sets/lab", {"OMPI_MCA_mca_base_param_file_prefix": "lab",
                  "OMPI_MCA_mca_base_param_file_path": "/nonexistent:~/sets"}),
], ids=["moved", "aggregate"])
def test_ferry_info_follows_open_mpis_variables_to_a_file(ferry_info, tmp_path, file, env):
    write(tmp_path / file, "btl_tcp_port_min_v4 = 7000\n")
    report = info(ferry_info, env={"HOME": str(tmp_path), **env})
    found = by_name(report["parameters"])["btl_tcp_port_min_v4"]
    assert (found["value"], found["origin"]) == ("7000", f"set in {tmp_path / file}, line 1")


def test_a_site_file_for_other_hosts_and_btls_leaves_a_job_silent(launch, build, tmp_path):
    write(tmp_path / ".openmpi/mca-params.conf", """
        /* For the whole cluster. */
        btl = ^uct,openib,ofi
        btl_base_warn_component_unused = 0
        btl_openib_if_include = mlx5_9:1
        btl_uct_memory_domains = mlx5_9
        btl_tcp_if_exclude = lo,docker,virbr0
        btl_vader_single_copy_mechanism = emulated
    """)
    done = launch("-np", 2, build / "tests/mpi_checks", "datatypes")
    assert (done.returncode, done.stdout, done.stderr) == (0, "ok datatypes\n", "")


def test_an_exclusion_that_matches_nothing_is_news_only_to_ferrys_programs(launch, build, prefix):
    line = ["-np", 1, *mca(btl_tcp_if_exclude="docker0")]
    assert says(launch(*line, prefix / "bin/ferry-info").stderr, "filter-matches-nothing")
    done = launch(*line, build / "tests/mpi_checks")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_setting_that_ferry_lacks_is_reported_once_with_a_cure_that_works(launch, build):
    line = ["-np", 3, *mca(btl_tcp_sndbuf=65536)]
    done = launch(*line, build / "tests/mpi_checks")
    assert done.returncode == 0 and done.stderr.count("ferry (") == 1
    assert says(done.stderr, "unsupported-setting") and 'btl_tcp_sndbuf = "65536"' in done.stderr
    name, value = re.search(r"set (btl_ferry_\w+) to (\w+)", done.stderr).groups()
    done = launch(*line, "--mca", name, value, build / "tests/mpi_checks")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_message_spells_a_setting_as_it_is_typed_there(launch, build, prefix):
    line = ["-np", 1, *mca(btl_ferry_components="tcp,self", btl_ferry_tcp_if_inclde="lo")]
    assert "Did you mean btl_tcp_if_include?" in launch(*line, prefix / "bin/ferry-ring").stderr
    said = launch(*line, build / "tests/mpi_checks").stderr
    assert "no parameter btl_ferry_tcp_if_inclde" in said
    assert said.endswith("Did you mean btl_ferry_tcp_if_include?\n")
