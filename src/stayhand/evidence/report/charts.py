"""Charts as inline SVG. They have classes and no styles of their own, so the console's CSP lets them be."""

import math
from collections.abc import Iterator
from html import escape

from stayhand.evidence.report.shape import Chart, shown
from stayhand.model.text import visible

_WIDTH, _HEIGHT, _AXIS = 760, 180, 48
_LABELS, _VALUES, _BAR = 190, 70, 16


def text(words: str) -> str:
    return escape(visible(words))


def figure(chart: Chart) -> str:
    if chart.kind == "columns":
        height, marks = _HEIGHT + 34, _columns(chart)
    else:
        height, marks = len(chart.labels) * _row_height(chart), _bars(chart)
    # An empty series keeps its colour, so that two reports can be compared, and is left out of the key.
    drawn = [(index, name) for index, (name, values) in enumerate(chart.series.items()) if any(values)]
    keys = "".join(f'<li class="s{index}">{text(name)}</li>' for index, name in drawn)
    return (
        f'<figure><figcaption>{text(chart.title)}</figcaption><ul class="key">{keys}</ul><div class="scroll">'
        f'<svg viewBox="0 0 {_WIDTH} {height}" role="img" aria-label="{text(chart.title)}">{"".join(marks)}</svg>'
        "</div></figure>"
    )


def _columns(chart: Chart) -> Iterator[str]:
    stacks = [[value or 0 for value in stack] for stack in zip(*chart.series.values(), strict=True)]
    tallest = max(map(sum, stacks), default=0) or 1
    power = 10 ** math.floor(math.log10(tallest))
    step = next(power * m for m in (0.2, 0.5, 1, 2) if power * m * 5 >= tallest)
    step = max(step, 1) if chart.unit == "count" else step
    ticks = math.ceil(tallest / step)
    scale, floor = _HEIGHT / (ticks * step), _HEIGHT + 10
    for tick in range(ticks + 1):
        y = floor - tick * step * scale
        yield f'<line x1="{_AXIS}" x2="{_WIDTH}" y1="{y:.1f}" y2="{y:.1f}"/>'
        yield _label(_AXIS - 6, y + 4, shown(tick * step, chart.unit), "end")
    slot = min((_WIDTH - _AXIS) / max(len(stacks), 1), 90)
    for place, (label, stack) in enumerate(zip(chart.labels, stacks, strict=False)):
        x, y = _AXIS + place * slot, float(floor)
        for index, value in enumerate(stack):
            y -= value * scale
            yield _mark(chart, index, label, value, (x + slot * 0.1, y, slot * 0.8, value * scale))
        if place % math.ceil(90 / slot) == 0 and x < _WIDTH - 70:
            yield _label(x + slot * 0.1, floor + 17, label)


def _row_height(chart: Chart) -> int:
    return len(chart.series) * (_BAR + 2) + 10


def _bars(chart: Chart) -> Iterator[str]:
    longest = max((value or 0 for values in chart.series.values() for value in values), default=0) or 1
    for place, label in enumerate(chart.labels):
        top = place * _row_height(chart)
        short = label if len(label) <= 26 else f"{label[:25]}…"
        yield _label(_LABELS - 10, top + _row_height(chart) / 2 - 1, short, "end")
        for index, values in enumerate(chart.series.values()):
            value, y = values[place], top + index * (_BAR + 2)
            length = max(value or 0, 0) / longest * (_WIDTH - _LABELS - _VALUES)
            yield _mark(chart, index, label, value, (_LABELS, y, max(length, 1), _BAR))
            yield _label(_LABELS + length + 6, y + 12, "not known" if value is None else shown(value, chart.unit))


def _mark(chart: Chart, series: int, label: str, value: float | None, box: tuple[float, float, float, float]) -> str:
    if not value:
        return ""
    tip = text(f"{label}, {list(chart.series)[series]}: {shown(value, chart.unit)}")
    sides = " ".join(f'{side}="{size:.1f}"' for side, size in zip(("x", "y", "width", "height"), box, strict=True))
    return f'<rect class="s{series}" {sides}><title>{tip}</title></rect>'


def _label(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{text(words)}</text>'
