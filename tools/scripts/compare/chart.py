"""Draws ratios as bars on a logarithmic scale, in SVG: wins to the right of a line, losses left."""

import csv
import math
import re
from html import escape
from pathlib import Path

COLUMN = 440  # In pixels, as are the next four.
ROW = 17
TOP = 56
EVEN = 250  # Where in its column a ratio of one is.
DOUBLING = 40
LEAST, MOST = 0.4, 10.0  # A bar beyond these is cut short, and keeps its true figure.
WIN, LEVEL, LOSS = "#2b7bba", "#9aa0a6", "#d9702b"


def read(data: Path) -> dict[str, dict[str, float]]:
    """The ratio of each row of each suite, from the file that compare.py writes."""
    suites: dict[str, dict[str, float]] = {}
    with data.open(newline="") as file:
        for line in csv.DictReader(file):
            suites.setdefault(line["suite"], {})[line["row"]] = float(line["ahead"])
    return suites


def label(row: str) -> str:
    name, number = row.rsplit("_", 1)
    name = re.sub(r"^both_(.*)", r"\1 both ways", name).replace("_", " ")
    if re.search("start|init|hpcc|lammps|nwchem", name):
        return f"{name}, {number} ranks"
    if "computing" in name:
        return f"{name.removesuffix(' computing')} {int(number) / 1000:g} ms"
    size = int(number)
    unit = (size.bit_length() - 1) // 10
    return f"{name}, {size >> 10 * unit} {('B', 'KiB', 'MiB')[unit]}"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def panel(left: int, top: int, title: str, ratios: dict[str, float]) -> list[str]:
    even = left + EVEN
    shapes = [text(left + 12, top, title, 'font-weight="bold"')]
    for number, (row, ratio) in enumerate(ratios.items(), 1):
        y = top + number * ROW
        length = DOUBLING * math.log2(min(max(ratio, LEAST), MOST))
        colour = LEVEL if abs(ratio - 1) < 0.05 else WIN if ratio > 1 else LOSS
        shapes += [
            text(left + 12, y, label(row)),
            f'<rect x="{even + min(length, 0):.1f}" y="{y - 10}" width="{abs(length):.1f}"'
            f' height="11" fill="{colour}"/>',
            text(even + max(length, 0) + 5, y, f"{ratio:.2f}" if ratio < 10 else f"{ratio:.0f}"),
        ]
    return [*shapes, f'<path d="M{even} {top + 4}v{len(ratios) * ROW}" stroke="#444"/>']


def draw(suites: dict[str, dict[str, float]]) -> str:
    bottoms = [TOP, TOP]
    shapes = [text(12, 24, "How many times faster ferry is than the best of its peers in each row",
                   'font-size="15" font-weight="bold"')]
    for title, ratios in suites.items():
        column = bottoms.index(min(bottoms))
        shapes += panel(column * COLUMN, bottoms[column], title, ratios)
        bottoms[column] += (len(ratios) + 2) * ROW
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * COLUMN}"'
        f' height="{max(bottoms) - ROW}" font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>\n"])
