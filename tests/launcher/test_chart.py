from xml.etree import ElementTree

import chart
import compare
from launch import SOURCE


def test_the_committed_chart_is_what_its_data_file_gives():
    drawn = chart.draw(chart.read(SOURCE / "docs/comparison.csv"))
    assert drawn == (SOURCE / "docs/comparison.svg").read_text()


def test_the_chart_shows_the_median_against_the_best_peer_and_losses_to_the_left(capsys, tmp_path):
    latencies = iter([2, 100, 1])
    lines = compare.compare("a & b", {
        "ferry": lambda: {"latency_1024": next(latencies), "both_rate_8": 3},
        "UCX": lambda: {"latency_1024": 8, "both_rate_8": 6},
        "MPICH": lambda: {"latency_1024": 4, "both_rate_8": 1},
    }, rounds=3)
    compare.save(lines, tmp_path / "chart.svg")
    assert chart.read(tmp_path / "chart.csv") == {"a & b": {"latency_1024": 2, "both_rate_8": 0.5}}
    assert "| `latency_1024` | 2 | 8 | 4 | 2.00 | - |" in capsys.readouterr().out
    drawing = ElementTree.fromstring((tmp_path / "chart.svg").read_text())
    assert [shape.text for shape in drawing if shape.text][1:] == [
        "a & b", "latency, 1 KiB", "2.00", "rate both ways, 8 B", "0.50"]
    bars = [(float(bar.get("x")), bar.get("fill")) for bar in drawing if bar.get("height") == "11"]
    assert bars == [(chart.EVEN, chart.WIN), (chart.EVEN - chart.DOUBLING, chart.LOSS)]


def test_only_figures_from_a_like_distance_are_compared_and_more_are_taken_if_need_be(capsys):
    def stack(*runs):
        return iter({"latency_8": latency, "before_latency_8": before, "after_latency_8": after}
                    for latency, before, after in runs).__next__

    lines = compare.compare("", {
        "ferry": stack((3, 200, 210), (3, 210, 200)),
        "peer": stack((1, 50, 50), (2, 50, 200), (6, 220, 220)),
    }, rounds=2)
    assert [(line["row"], line["ahead"]) for line in lines] == [("latency_8", "2.00")]
    assert "| 2.00 | 210 ns |" in capsys.readouterr().out


def test_without_a_crossing_each_row_has_its_own_best():
    runs = iter({"latency_8": latency, "rate_8": rate}
                for latency, rate in [(3, 20), (1, 10), (2, 70), (4, 30)])
    assert compare.best_of_four(runs.__next__) == {"latency_8": 1, "rate_8": 70}
