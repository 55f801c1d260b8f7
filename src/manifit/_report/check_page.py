"""The page that says whether a model or a map still holds. It never has a row."""

from typing import NamedTuple

import numpy as np
import polars as pl

from manifit._core import charts
from manifit._report.pages import Page, render
from manifit._report.svg import svg_address
from manifit._runtime.arrays import Array
from manifit._runtime.errors import as_sentence
from manifit._runtime.files import PathLike

_OPEN_COLUMNS, _LISTED_COLUMNS = 12, 300  # in the table, and with those that are folded away
_CHARTED_CLUSTERS = 20


class Finding(NamedTuple):
    """One figure of the new rows beside what the model ``expected``, and both in a ``text``."""

    name: str
    expected: float | None
    observed: float
    error: float | None
    text: str
    flagged: bool


class Shares(NamedTuple):
    """The share of the training rows in each of some named bins, and that of the new rows."""

    title: str
    names: list[str]
    before: Array
    now: Array


class Reliability(NamedTuple):
    """The ``observed`` mean in each band of predictions, which should match it or a quantile."""

    predicted: Array
    observed: Array
    x_label: str
    y_label: str
    quantile: float | None


class CheckReport(NamedTuple):
    """All that the page shows."""

    title: str
    verdict: str
    flagged: bool
    findings: list[Finding]
    drift: pl.DataFrame
    answers: list[Shares]
    columns: list[Shares]
    reliability: Reliability | None
    notes: list[str]


class MapCheckReport(NamedTuple):
    """All that the page of a map shows."""

    title: str
    verdict: str
    flagged: bool
    findings: list[Finding]
    groups: pl.DataFrame
    clusters: pl.DataFrame
    notes: list[str]


def check_page(report: CheckReport, path: PathLike | None) -> Page:
    """Return the page of the verdict, the findings, and the charts of before and now."""
    listed, reliability = report.drift[:_LISTED_COLUMNS].to_dicts(), report.reliability
    html = render(
        "check.html",
        report=report,
        title=report.title,
        first_columns=listed[:_OPEN_COLUMNS],
        other_columns=listed[_OPEN_COLUMNS:],
        unlisted=len(report.drift) - len(listed),
        chart_of=lambda shares: svg_address(_shares_chart(shares)),
        calibration=reliability and svg_address(_reliability_chart(reliability)),
        as_sentence=as_sentence,
    )
    return Page(html, path)


def map_check_page(report: MapCheckReport, path: PathLike | None) -> Page:
    """Return the page of the verdict, the unfamiliar groups, and the clusters' sizes."""
    moved = (pl.col("now") - pl.col("before")).abs()
    charted = report.clusters.top_k(_CHARTED_CLUSTERS, by=moved).sort("cluster")
    names = [f"{number}: {name}" for number, name in charted["cluster", "name"].rows()]
    shares = Shares("clusters", names, charted["before"].to_numpy(), charted["now"].to_numpy())
    html = render(
        "map_check.html",
        report=report,
        title=report.title,
        groups=report.groups.to_dicts(),
        clusters=report.clusters.to_dicts(),
        chart=names and svg_address(_shares_chart(shares)),
        as_sentence=as_sentence,
    )
    return Page(html, path)


def _shares_chart(shares: Shares) -> charts.Chart:
    """Show two thin bars for each bin, with the training rows' above the new rows'."""
    rows, marks = np.arange(len(shares.names)), list[charts.Mark]()
    for name, values, color, at in (
        ("training rows", 100 * shares.before, charts.OTHER, rows - 0.18),
        ("new rows", 100 * shares.now, charts.PALETTE[0], rows + 0.18),
    ):
        marks.append(charts.Intervals("x", at, np.zeros(len(rows)), values, color))
        marks.append(charts.Points(values, at, color))
        marks.append(charts.Line(values[:1], at[:1], color, name))  # for the legend
    return charts.Chart(marks, "% of the rows", rows=charts.distinct_names(shares.names, 50))


def _reliability_chart(reliability: Reliability) -> charts.Chart:
    predicted, observed, x_label, y_label, quantile = reliability
    ends = min(predicted.min(), observed.min()), max(predicted.max(), observed.max())
    y_label = charts.short_name(y_label, 60)
    return charts.bands_chart(predicted, observed, ends, quantile, x_label, y_label)
