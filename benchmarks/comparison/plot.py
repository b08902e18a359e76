"""The comparison as an SVG picture: speed-up against size, both on logarithmic axes."""

import math
from dataclasses import dataclass
from html import escape

from .results import Result
from .sizes import size_name

# There is no background, and these middle tones show on white and on black.
INK = "#7b8591"
COLOURS = ("#2f81f7", "#e5534b", "#2da44e", "#c98400", "#a371f7", "#12a5b0", "#db61a2")
DASHES = ("none", "7 4", "2 4")
LEFT, RIGHT, TOP, BOTTOM = 50, 610, 40, 400
LEGEND, LEGEND_STEP = RIGHT + 30, 24
LETTER_WIDTH = 7.5  # at most, on average


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    start: float
    end: float

    def place(self, value: float) -> float:
        share = math.log(value / self.low) / math.log(self.high / self.low) if self.high > self.low else 0.5
        return self.start + share * (self.end - self.start)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{INK}">{escape(words)}</text>'


def line(points: list[tuple[float, float]], style: str) -> str:
    return f'<polyline points="{" ".join(f"{x:.1f},{y:.1f}" for x, y in points)}" fill="none" {style}/>'


def picture(heading: str, shapes: list[str], width: int, height: int) -> str:
    frame = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {frame} role="img">'
    return "\n".join([opening, f"<title>{heading}</title>", text(LEFT, TOP - 18, heading), *shapes, "</svg>", ""])


def speed_up_marks(ratios: list[float]) -> list[float]:
    """Choose round values that enclose the ratios and 1."""
    lowest, highest = min(*ratios, 1), max(*ratios, 1)
    powers = range(math.floor(math.log2(lowest)), math.ceil(math.log2(highest)) + 1)
    marks = [step * 2.0**power for power in powers for step in ((1, 1.5) if len(powers) < 8 else (1,))]
    first = max(mark for mark in marks if mark <= lowest)
    last = min(mark for mark in marks if mark >= highest)
    return [mark for mark in marks if first <= mark <= last]


def grid(sizes: list[int], marks: list[float], across: Axis, up: Axis) -> list[str]:
    faint = f'stroke="{INK}" stroke-opacity="0.25"'
    shapes = []
    for mark in marks:
        y = up.place(mark)
        shapes.append(line([(LEFT, y), (RIGHT, y)], f'stroke="{INK}" stroke-width="2"' if mark == 1 else faint))
        shapes.append(text(LEFT - 8, y + 4, f"{mark:.3g}", "end"))
    free_from = [-math.inf, -math.inf]  # on each of two lines of labels
    for size in sizes:
        x, name = across.place(size), size_name(size)
        shapes.append(line([(x, TOP), (x, BOTTOM)], faint))
        half = len(name) * LETTER_WIDTH / 2
        level = next((level for level, free in enumerate(free_from) if free <= x - half), None)
        if level is not None:
            shapes.append(text(x, BOTTOM + 20 + 15 * level, name, "middle"))
            free_from[level] = x + half
    return shapes


def svg_plot(results: list[Result]) -> str:
    sizes = sorted({size for result in results for size in result.tutti})
    marks = speed_up_marks([ratio for result in results for ratio in result.speed_ups.values()])
    across, up = Axis(sizes[0], sizes[-1], LEFT, RIGHT), Axis(marks[0], marks[-1], BOTTOM, TOP)
    heading = "tutti's speed-up over the fastest other library at each size"
    shapes = [text(LEGEND, TOP - 18, "Geometric mean"), *grid(sizes, marks, across, up)]
    for index, result in enumerate(results):
        colour, dashes = COLOURS[index % len(COLOURS)], DASHES[index // len(COLOURS) % len(DASHES)]
        style = f'stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"'
        points = [(across.place(size), up.place(ratio)) for size, ratio in result.speed_ups.items()]
        y = TOP + 10 + LEGEND_STEP * index
        shapes += [
            "<g>",
            line(points, style),
            *(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.5" fill="{colour}"/>' for x, y in points),
            line([(LEGEND, y), (LEGEND + 29, y)], style),
            text(LEGEND + 68, y + 4, f"{result.mean:.2f}", "end"),
            text(LEGEND + 78, y + 4, result.title),
            "</g>",
        ]
    width = round(LEGEND + 78 + LETTER_WIDTH * max(len(result.title) for result in results))
    height = max(BOTTOM + 45, TOP + 10 + LEGEND_STEP * len(results))
    return picture(heading, shapes, width, height)
