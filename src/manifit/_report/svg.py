"""Draw a chart as an SVG image for a page. Sizes are in CSS pixels."""

import base64
import math
import re
import unicodedata
from collections.abc import Iterator
from html import escape
from typing import Any

import numpy as np

from manifit._core.charts import PALETTE, Bars, Chart, Intervals, Line, Mark, Points, Rule
from manifit._runtime.arrays import Array

_WIDTH, _PLOT_HEIGHT, _ROW_HEIGHT, _LINE_HEIGHT = 460, 230, 24, 18
_TOP, _RIGHT, _BELOW = 10, 24, 46
_LETTER = 7.4  # a generous mean width, at the font's size of 13
_NAME_WIDTH, _LABEL_WIDTH = 195, 440  # of one line of a row's name, and of an axis's label
_INK = "#1c2430"
_LINE_STYLES = {"thin": 'stroke-width="1"', "dotted": 'stroke-dasharray="2 4"'}


class _Axis:
    """Turns values into pixels. Its range is that of ``values``, with a margin."""

    def __init__(self, values: Array) -> None:
        self.pixels = (0.0, 1.0)
        known = values[np.isfinite(values)]
        low, high = (known.min(), known.max()) if len(known) else (0.0, 1.0)
        flat = high - low <= 1e-9 * abs(high)
        margin = (abs(high) or 1.0) / 20 if flat else (high - low) / 20
        self.low, self.high = float(low - margin), float(high + margin)

    def __call__(self, values: Any) -> Any:
        share = (np.asarray(values, float) - self.low) / (self.high - self.low)
        return (self.pixels[0] + share * (self.pixels[1] - self.pixels[0])).round(1)

    def ticks(self, room: float = math.inf) -> dict[float, str]:
        """Return up to six round values, with labels that fit side by side in so many pixels."""
        for count in (6, 4, 2.5):
            found = self._ticks(count)
            if sum(_text_width(label) + 12 for label in found.values()) <= room:
                break
        return found

    def _ticks(self, count: float) -> dict[float, str]:
        least = (self.high - self.low) / count
        unit = 10.0 ** math.floor(math.log10(least))
        step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= least)
        places = np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1) * step
        if not 1e-5 <= step < 1e8:
            return {place: f"{place:.10g}" for place in places}
        commas = "," if max(-self.low, self.high) >= 10_000 else ""  # A year has none.
        decimals = max(0, -math.floor(math.log10(step)))
        return {place: f"{place:{commas}.{decimals}f}".replace("-", "−") for place in places}


def svg_address(chart: Chart) -> str:
    """Return the chart as a data address, which a page shows without running anything in it."""
    return "data:image/svg+xml;base64," + base64.b64encode(_document(chart).encode()).decode()


def _document(chart: Chart) -> str:
    xs, ys = (np.concatenate([[], *(_extent(m, axis) for m in chart.marks)]) for axis in "xy")
    x, y = _Axis(xs), _Axis(ys)
    y_ticks = {float(row): name for row, name in enumerate(chart.rows)} or y.ticks()
    y_lines = {value: _wrapped(label, _NAME_WIDTH) for value, label in y_ticks.items()}
    widest = max((_text_width(line) for lines in y_lines.values() for line in lines), default=0)
    row_height = max(_ROW_HEIGHT, 5 + 14 * max(map(len, y_lines.values()), default=0))
    label_lines = _wrapped(chart.y_label, _PLOT_HEIGHT + 2 * _TOP) if chart.y_label else []
    left = 14 + widest + (7 + 15 * len(label_lines) if label_lines else 0)
    right, bottom = _WIDTH - _RIGHT, _TOP + (row_height * len(chart.rows) or _PLOT_HEIGHT)
    x.pixels = left, right
    y.pixels = bottom, _TOP
    if chart.rows:
        y.low, y.high = len(chart.rows) - 0.5, -0.5
    parts = [part for mark in chart.marks for part in _drawn(mark, x, y)]
    parts.append(_path(f"M{left} {_TOP}V{bottom}H{right}", _INK, 'stroke-width="1"'))
    for value, label in x.ticks(right - left).items():
        parts.append(_path(f"M{x(value)} {bottom}v4", _INK, 'stroke-width="1"'))
        parts.append(_text(label, x(value), bottom + 14))
    for value, lines in y_lines.items():
        parts.append(_path(f"M{left} {y(value)}h-4", _INK, 'stroke-width="1"'))
        top = y(value) - 7 * (len(lines) - 1)
        parts += [_text(line, left - 7, top + 14 * at, "end") for at, line in enumerate(lines)]
    x_lines = _wrapped(chart.x_label, _LABEL_WIDTH)
    middle = min((left + right) / 2, _WIDTH - max(map(_text_width, x_lines)) / 2)
    parts += [_text(line, middle, bottom + 34 + 15 * at) for at, line in enumerate(x_lines)]
    y_label = "".join(
        _text(line, -(_TOP + bottom) / 2, 10 + 15 * at) for at, line in enumerate(label_lines)
    )
    parts.append(f'<g transform="rotate(-90)">{y_label}</g>')
    legend, height = _legend(chart, min(left, 40), bottom + _BELOW + 15 * (len(x_lines) - 1))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}" font-family="system-ui, sans-serif" font-size="13" '
        f'fill="{_INK}" stroke-width="2">{"".join(parts + legend)}</svg>'
    )


def _wrapped(text: str, width: float) -> list[str]:
    """Break a text into lines of a width, at spaces and underscores or else anywhere."""
    lines = [""]
    for word in re.split(r"(?<=[ _])", text):
        for piece in [word] if _text_width(word.rstrip()) <= width else word:
            if _text_width((lines[-1] + piece).rstrip()) > width:
                lines.append("")
            lines[-1] += piece
    return [line.strip() for line in lines]


def _extent(mark: Mark, axis: str) -> Any:
    """Return the places on an axis that a mark needs to be seen whole."""
    if isinstance(mark, Line | Points):
        return getattr(mark, axis)
    if isinstance(mark, Bars):
        return mark.lengths if axis == "x" else []
    if isinstance(mark, Intervals):
        return [*mark.low, *mark.high] if mark.axis == axis else mark.at
    return [mark.at] if mark.axis == axis else []


def _drawn(mark: Mark, x: _Axis, y: _Axis) -> Iterator[str]:
    if isinstance(mark, Line):
        steps = "L".join(f"{a} {b}" for a, b in _finite(x(mark.x), y(mark.y)))
        yield _path(f"M{steps}", mark.color, _LINE_STYLES.get(mark.style, ""))
        if mark.style == "with dots":
            yield from _drawn(Points(mark.x, mark.y, mark.color), x, y)
    elif isinstance(mark, Points):
        look = 'r="2" opacity=".5"' if mark.shape == "speck" else 'r="4"'
        for a, b in _finite(x(mark.x), y(mark.y)):
            if mark.shape == "stroke":
                yield _path(f"M{a} {b - 6}v12", mark.color, 'stroke-width="1.5"')
            else:
                yield f'<circle cx="{a}" cy="{b}" {look} fill="{mark.color}"/>'
    elif isinstance(mark, Bars):
        for a, b in _finite(x(mark.lengths), y(np.arange(len(mark.lengths)))):
            yield _path(f"M{x(0)} {b}H{a}", PALETTE[0], f'stroke-width="{_ROW_HEIGHT - 6}"')
    elif isinstance(mark, Intervals):
        along, across = (x, y) if mark.axis == "x" else (y, x)
        for at, low, high in _finite(across(mark.at), along(mark.low), along(mark.high)):
            steps = f"M{low} {at}H{high}" if mark.axis == "x" else f"M{at} {low}V{high}"
            yield _path(steps, mark.color)
    elif isinstance(mark, Rule):
        vertical = f"M{x(mark.at)} {y.pixels[0]}V{y.pixels[1]}"
        horizontal = f"M{x.pixels[0]} {y(mark.at)}H{x.pixels[1]}"
        style = _LINE_STYLES["dotted" if mark.dotted else "thin"]
        yield _path(vertical if mark.axis == "x" else horizontal, mark.color, style)


def _legend(chart: Chart, left: float, top: float) -> tuple[list[str], float]:
    """Return the names of the lines, set like words below the chart, and where they end."""
    parts, start = [], float(_WIDTH)
    for line in chart.marks:
        if isinstance(line, Line) and line.name:
            width = 36 + _text_width(line.name)
            if start + width > _WIDTH:
                start, top = left, top + _LINE_HEIGHT
            middle = top - _LINE_HEIGHT / 2
            parts.append(_path(f"M{start} {middle}h18", line.color, 'stroke-width="3"'))
            lines = _wrapped(line.name, _WIDTH - left - 36)
            parts += [
                _text(own, start + 24, middle + 15 * at, "start") for at, own in enumerate(lines)
            ]
            start, top = start + width, top + 15 * (len(lines) - 1)
    return parts, top


def _finite(*columns: Array) -> list[list[float]]:
    rows = np.column_stack(columns)
    return rows[np.isfinite(rows).all(axis=1)].tolist()


def _path(steps: str, color: str, style: str = "") -> str:
    return f'<path d="{steps}" fill="none" stroke="{color}" {style}/>'


def _text(text: str, x: float, y: float, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" dy=".35em" text-anchor="{anchor}">{escape(text)}</text>'


def _text_width(text: str) -> int:
    return round(_LETTER * sum(map(_letter_width, text)))


def _letter_width(letter: str) -> float:
    """Return about how wide a letter is in a wide font, where a small letter is 1."""
    if unicodedata.east_asian_width(letter) in "WF":
        return 2
    if letter in "MWmw%@…":
        return 1.75
    if letter in " .,:;'()fijlrt":
        return 0.7
    return 1.3 if letter.isupper() else 1.13
