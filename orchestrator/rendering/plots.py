"""Where the marks of a plot go. Positions are percentages of the plot, so that it fits any width."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from orchestrator.rendering.document import Chart, Point, Table, Whisker

_LABEL_HEIGHT, _LABEL_WIDTH = 7, 30


@dataclass(frozen=True, slots=True)
class Axis:
    ticks: tuple[float, ...]

    def at(self, value: float) -> float:
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


@dataclass(frozen=True, slots=True)
class Layout:
    """A chart in percentages, from its top left corner."""

    series: dict[str, list[Point]]
    labels: dict[str, Point]  # Beside the last point of each series.
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def axis(values: Iterable[float], least_span: float) -> Axis:
    """Round ticks that take in every value."""
    every = list(values)
    low, high = min(every), max(every)
    rough = max(high - low, least_span) / 5
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * (1 - 1e-9))
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    if first == last:
        first, last = (first - 1, last) if first > 0 else (first, last + 1)
    return Axis(tuple(step * index for index in range(first, last + 1)))


def whisker_axis(table: Table) -> Axis | None:
    """The one axis of a table's whiskers: 0% to 100% for rates, and around zero for differences."""
    whiskers = [cell for row in table.rows for cell in row if isinstance(cell, Whisker)]
    if not any(each.is_difference for each in whiskers):
        return Axis((0, 0.25, 0.5, 0.75, 1)) if whiskers else None
    ends = [end for each in whiskers for end in each.bounds or (each.value or 0,)]
    return axis([-0.02, 0.02, *ends], least_span=0.05)


def lay_out(chart: Chart) -> Layout:
    points = [point for series in chart.series.values() for point in series]
    heights = [end for point in points for end in point.bounds or (point.y,)]
    up = axis([0, *heights] if chart.y_from_zero else heights, least_span=0.1)
    if chart.log_x:
        ticks = tuple(sorted({point.x for point in points}))
        across = Axis((math.log10(ticks[0]) - 0.1, math.log10(ticks[-1]) + 0.1))
    elif chart.whole_x:
        low, high = (int(end(point.x for point in points)) for end in (min, max))
        across, ticks = (
            Axis((low - 0.3, high + 0.3)),
            tuple(range(low, high + 1, (high - low) // 8 + 1)),
        )
    else:
        across = axis([0, *(point.x * 1.05 for point in points)], least_span=1e-6)
        ticks = across.ticks

    def left(x: float) -> float:
        return across.at(math.log10(x) if chart.log_x else x)

    def top(y: float) -> float:
        return 100 - up.at(y)

    series = {
        name: [Point(left(p.x), top(p.y), p.bounds and (top(p.bounds[0]), top(p.bounds[1]))) for p in each]
        for name, each in chart.series.items()
    }
    labels: dict[str, Point] = {}
    for name in sorted(series, key=lambda name: series[name][-1].y):
        last = series[name][-1]
        taken = [label.y + _LABEL_HEIGHT for label in labels.values() if abs(label.x - last.x) < _LABEL_WIDTH]
        labels[name] = Point(last.x, max([last.y, *taken]))
    x_ticks = [(left(tick), chart.format_x(tick)) for tick in ticks]
    return Layout(series, labels, x_ticks, [(top(tick), chart.format_y(tick)) for tick in up.ticks])
