from xml.etree import ElementTree

import chart
import compare
from launch import SOURCE
from turns import Row


def test_the_committed_chart_is_what_its_data_file_gives():
    drawn = chart.draw(chart.read(SOURCE / "docs/comparison.csv"))
    assert drawn == (SOURCE / "docs/comparison.svg").read_text()


def test_the_chart_shows_ferry_against_the_best_peer_and_losses_to_the_left(capsys, tmp_path):
    latencies = iter([2, 100, 1, 2, 2])
    lines = compare.compare("a & b", compare.in_rounds({
        "ferry": lambda: {"latency_1024": next(latencies), "both_rate_8": 3},
        "UCX": lambda: {"latency_1024": 8, "both_rate_8": 6},
        "MPICH": lambda: {"latency_1024": 4, "both_rate_8": 1},
    }))
    compare.save(lines, tmp_path / "chart.svg")
    assert chart.read(tmp_path / "chart.csv") == {"a & b": {"latency_1024": 2, "both_rate_8": 0.5}}
    assert "| `latency_1024` | 2 | 8 | 4 | 2.00 |" in capsys.readouterr().out
    drawing = ElementTree.fromstring((tmp_path / "chart.svg").read_text())
    assert [shape.text for shape in drawing if shape.text][1:] == [
        "a & b", "latency, 1 KiB", "2.00", "rate both ways, 8 B", "0.50"]
    bars = [(float(bar.get("x")), bar.get("fill")) for bar in drawing if bar.get("height") == "11"]
    assert bars == [(chart.EVEN, chart.WIN), (chart.EVEN - chart.DOUBLING, chart.LOSS)]


def test_times_are_compared_within_each_turn():
    [line] = compare.compare("", {"ferry": {"latency_8": Row(3, [1, 3, 3])},
                                  "peer": {"latency_8": Row(2, [2, 2, 6])}})
    assert line["ahead"] == "2.00"
