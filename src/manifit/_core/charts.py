"""What each chart shows, as plain data.

``_report/svg.py`` draws a chart for a page, and ``_report/figures.py`` on Matplotlib's axes. A page
does without Matplotlib, since importing it and laying out five figures would take over a second.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from manifit._runtime.arrays import Array

# Okabe and Ito's and Tol's colours, which colour-blind readers can tell apart.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#332288", "#999933", "#882255", "#222222", "#44aa99", "#ddcc77"),
)
OTHER, EMPTY = "#9aa3af", "#d3d8df"
LONG_NAME = 100  # A row's name is wrapped onto several lines.
MOST_DOTS = 3000
_MOST_BARS, _NAMED_PATHS, _MOST_PATHS = 20, 8, 500
_DARK = "#4d4d4d"


class Line(NamedTuple):
    """Points that are joined in order. A line with a ``name`` is in the legend."""

    x: Array
    y: Array
    color: str = PALETTE[0]
    name: str = ""
    style: Literal["solid", "thin", "dotted", "with dots"] = "solid"


class Points(NamedTuple):
    """Points that are not joined. A speck is small and pale, so that thousands can overlap."""

    x: Array
    y: Array
    color: str = PALETTE[0]
    shape: Literal["dot", "stroke", "speck"] = "dot"


class Intervals(NamedTuple):
    """Segments from ``low`` to ``high`` along an ``axis``, each ``at`` a place on the other."""

    axis: Literal["x", "y"]
    at: Array
    low: Array
    high: Array
    color: str


class Rule(NamedTuple):
    """A line across the whole chart, ``at`` a place on an ``axis``."""

    axis: Literal["x", "y"]
    at: float
    color: str
    dotted: bool = False


class Bars(NamedTuple):
    """A horizontal bar for each of the chart's rows."""

    lengths: Array


Mark = Line | Points | Intervals | Rule | Bars


class Chart(NamedTuple):
    """Marks on two axes. If there are ``rows``, they name y = 0, 1, 2 and so on, from the top."""

    marks: Sequence[Mark]
    x_label: str
    y_label: str = ""
    rows: Sequence[str] = ()
    log_x: bool = False
    reverse_x: bool = False


class Embedding(NamedTuple):
    """A map, with a row of coordinates for each point."""

    points: Array


class Heatmap(NamedTuple):
    """A matrix of weights, with a row for each unit that they lead to."""

    weights: Array


class Histogram(NamedTuple):
    """How many rows have each value between 0 and 1."""

    values: Array
    label: str


Figure = Chart | Embedding | Heatmap | Histogram


def short_name(name: object, length: int = 28) -> str:
    """Return a name on one line, cut to fit beside a chart."""
    # An SVG file cannot hold control characters or lone surrogates, even escaped.
    text = " ".join("".join(c if c.isprintable() else " " for c in str(name)).split())
    return text if len(text) <= length else f"{text[: length - 1]}…"


def distinct_names(names: Sequence[object], length: int = LONG_NAME) -> list[str]:
    """Return short names. If two would be the same, the long ones lose their middles instead."""
    short = [short_name(name, length) for name in names]
    if len({*short}) == len(short):
        return short
    whole, half = [short_name(name, sys.maxsize) for name in names], (length - 1) // 2
    return [own if len(own) <= length else f"{own[:half]}…{own[-half:]}" for own in whole]


def score_text(score: float, like: float = 1) -> str:
    """Return a score with no exponent, to three decimals or to three digits of ``like``."""
    size = math.floor(math.log10(abs(like))) if like and math.isfinite(like) else 0
    decimals = 3 if size == 0 else max(2 - size, 0)
    return f"{round(score, decimals) + 0.0:,.{decimals}f}"  # Adding zero drops the sign of -0.


def scores_chart(scores: Mapping[str, Array], baseline: float, metric: str, unit: str) -> Chart:
    """Show each model's score in each ``unit`` and their mean, and the baseline if it is near."""
    marks: list[Mark] = []
    for row, folds in enumerate(scores.values()):
        marks.append(Points(folds, np.full(len(folds), row), OTHER, "stroke"))
        marks.append(Points(np.array([folds.mean()]), np.array([row])))
    every = np.concatenate([*scores.values()])
    if baseline > every.min() - 2 * np.ptp(every):
        marks.append(Rule("x", baseline, PALETTE[1], dotted=True))
    label = f"{metric}, in each {unit}; the baseline scores {score_text(baseline, every.mean())}"
    return Chart(marks, label, rows=[*map(short_name, scores)])


def bar_chart(names: Sequence[object], values: Array, label: str) -> Chart:
    """Show the values of largest size, from the top."""
    shown = np.argsort(-np.abs(np.nan_to_num(values)), kind="stable")[:_MOST_BARS]
    marks: list[Mark] = [Bars(values[shown]), Rule("x", 0, _DARK)]
    if len(shown) < len(values):
        label += f"; the largest {len(shown)} of {len(values):,}"
    return Chart(marks, label, rows=distinct_names([names[j] for j in shown.tolist()]))


def path_chart(penalties: Array, coefs: Array) -> Chart:
    """Show each feature's row of ``coefs`` as the penalty falls, and name the largest."""
    ends = np.abs(coefs[:, np.argmin(penalties)])
    order = [j for j in np.argsort(-ends, kind="stable").tolist() if coefs[j].any()]
    marks = [
        Line(penalties, coefs[j], EMPTY, style="thin") for j in order[_NAMED_PATHS:_MOST_PATHS]
    ]
    for j, color in zip(order[:_NAMED_PATHS], PALETTE, strict=False):
        marks.append(Line(penalties, coefs[j], color, f"x{j}"))
    return Chart(marks, "penalty", "coefficient", log_x=True, reverse_x=True)


def curves_chart(x: Array, curves: Mapping[str, Array], x_label: str, y_label: str) -> Chart:
    """Show lines over one x. A line with fewer values takes the last of x."""
    marks = [
        Line(
            x[-len(values) :],
            np.asarray(values),
            PALETTE[number % len(PALETTE)],
            name if len(curves) > 1 else "",
            "with dots" if len(values) < 15 else "solid",
        )
        for number, (name, values) in enumerate(curves.items())
    ]
    return Chart(marks, x_label, y_label)


def steps_chart(curves: Mapping[str, Any], step_name: str, label: str) -> Chart:
    """Show lines over the steps 1, 2, 3 and so on. The first line is the longest."""
    count = len(next(iter(curves.values())))
    return curves_chart(np.arange(1, count + 1), curves, step_name, label)


def residuals_chart(actual: Array, predicted: Array) -> Chart:
    """Show the errors against the predictions: a sample of many rows, and the most extreme."""
    rows = np.random.default_rng(0).permutation(len(actual))[:MOST_DOTS]
    ranked = np.argsort([actual - predicted, predicted])
    rows = np.union1d(rows, [ranked[:, :15], ranked[:, -15:]])
    dots = Points(predicted[rows], (actual - predicted)[rows], shape="speck")
    return Chart([Rule("y", 0, OTHER), dots], "predicted", "actual − predicted")


def bands_chart(
    predicted: Array,
    observed: Array,
    ends: tuple[float, float],
    quantile: float | None,
    x_label: str,
    y_label: str,
) -> Chart:
    """Show each band of predictions beside a diagonal with these ``ends``, or else a quantile."""
    marks: list[Mark] = [Line(np.array(ends), np.array(ends), OTHER, style="dotted")]
    if quantile is not None:
        # An unseen line keeps the axis wide, so that noise does not look like a fault.
        span = np.clip(quantile + np.array([-0.2, 0.2]), 0, 1)
        marks = [Line(predicted[[0, 0]], span, "none"), Rule("y", quantile, OTHER, dotted=True)]
    return Chart([*marks, Points(predicted, observed)], x_label, y_label)


def calibration_chart(
    stated: Array, happened: Array, x_label: str, y_label: str, weight: Array | None = None
) -> Chart:
    """Show how often events happened in ten bands of probability, with Wilson's 95% intervals."""
    bands = np.unique(np.minimum((stated * 10).astype(int), 9), return_inverse=True)[1]
    weight = np.ones(len(bands)) if weight is None else weight
    totals = np.bincount(bands, weight)
    means, shares = (np.bincount(bands, weight * own) / totals for own in (stated, happened))
    n = totals**2 / np.bincount(bands, weight**2)  # the rows that each band is worth
    z = 1.96
    centre = (shares * n + z**2 / 2) / (n + z**2)
    half = z * np.sqrt(shares * (1 - shares) * n + z**2 / 4) / (n + z**2)
    diagonal = Line(np.arange(2), np.arange(2), OTHER, style="dotted")
    intervals = Intervals("y", means, centre - half, centre + half, PALETTE[4])
    return Chart([diagonal, intervals, Points(means, shares)], x_label, y_label)
