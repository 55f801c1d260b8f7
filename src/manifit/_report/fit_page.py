"""The page that reports a comparison of models."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from manifit._core import charts
from manifit._core.registry import MODEL_NAMES
from manifit._report.contents import FitReport, Leaderboard, Response
from manifit._report.pages import Page, render
from manifit._report.svg import svg_address
from manifit._runtime.arrays import Array
from manifit._runtime.errors import in_words
from manifit._runtime.files import PathLike

_MAX_CLASSES = 25  # in the confusion matrix


def fit_page(report: FitReport, path: PathLike | None) -> Page:
    """Return the page of the scores, and of the best model's errors on held-out rows."""
    is_regression, best = report.classes is None, report.leaderboard.best.name
    warnings: dict[str, list[str]] = {name: [] for name in MODEL_NAMES}
    general: list[str] = []
    for warning in report.warnings:
        name = warning.partition(": ")[0]
        is_about_loser = name in warnings and name not in (best, *report.members)
        (warnings[name] if is_about_loser else general).append(warning)
    html = render(
        "report.html",
        **report._asdict() | {"warnings": general},
        losers_warnings=warnings,
        charts={name: svg_address(chart) for name, chart in _charts(report)},
        responses=[
            (own.column, svg_address(_response_chart(own))) for own in report.diagnosis.responses
        ],
        confusion=None if is_regression else _confusion(report.actual, report.decided),
        most_dots=charts.MOST_DOTS,
        in_words=in_words,
    )
    return Page(html, path)


def leaderboard_html(leaderboard: Leaderboard, notes: list[str]) -> str:
    """Return the table of scores with its findings and notes, for a notebook."""
    return render("scores.html", leaderboard=leaderboard, notes=notes, brief=True)


def leaderboard_chart(leaderboard: Leaderboard) -> charts.Chart:
    """Return the chart of each model's score in each fold."""
    scores = {trial.name: trial.scores for trial in leaderboard.trials}
    return charts.scores_chart(scores, leaderboard.baseline.score, leaderboard.metric)


def _charts(report: FitReport) -> Iterator[tuple[str, charts.Chart]]:
    diagnosis = report.diagnosis
    actual, predicted, probabilities = report.actual, report.decided, report.probabilities
    yield "scores", leaderboard_chart(report.leaderboard)
    if report.classes is None:
        yield "residuals", charts.residuals_chart(actual, predicted)
    elif probabilities is not None and len(report.classes) == 2:
        at = int(report.threshold is None or report.threshold.label == report.classes[1])
        happened, name = actual == report.classes[at], charts.short_name(report.classes[at])
        labels = f"stated probability of {name:.20}", f"share that were {name:.20}"
        yield "calibration", charts.calibration_chart(probabilities[:, at], happened, *labels)
    elif probabilities is not None:
        stated, right = probabilities.max(axis=1), actual == predicted
        labels = "stated probability of the chosen class", "share that were right"
        yield "calibration", charts.calibration_chart(stated, right, *labels)
    if reasons := diagnosis.reasons:
        label = f"mean size of the change in {charts.short_name(reasons.quantity, 80)}"
        yield "reasons", charts.bar_chart(reasons.columns, reasons.sizes, label)


def _response_chart(response: Response) -> charts.Chart:
    """Show a line across a number, or a dot for each level of a category."""
    names, column = (
        [charts.short_name(name) for name in response.curves],
        charts.short_name(response.column, charts.LONG_NAME),
    )
    label = "mean prediction" if names == [""] else "mean probability"
    label += f" of {names[0]:.16}" if len(names) == 1 and names[0] else ""
    curves = dict(zip(names, response.curves.values(), strict=False))
    if not isinstance(response.values, list):
        return charts.curves_chart(response.values, curves, column, label)
    marks: list[charts.Mark] = []
    for (name, means), color in zip(curves.items(), charts.PALETTE, strict=False):
        marks.append(charts.Points(means, np.arange(len(means)), color))
        if len(curves) > 1:
            marks.append(charts.Line(means[:1], np.zeros(1), color, name))  # for the legend
    rows = [charts.short_name(value, charts.LONG_NAME) for value in response.values]
    return charts.Chart(marks, f"{label}, by {column}", rows=rows)


def _confusion(actual: Array, predicted: Array) -> dict[str, Any]:
    classes, codes = np.unique(np.concatenate([actual, predicted]), return_inverse=True)
    codes, guesses = codes[: len(actual)], codes[len(actual) :]
    totals = np.bincount(codes, minlength=len(classes))
    shown = np.sort(np.argsort(-totals, kind="stable")[:_MAX_CLASSES])
    counts = [np.bincount(guesses[codes == k], minlength=len(classes))[shown] for k in shown]
    return {
        "classes": classes[shown].tolist(),
        "rows": [*zip(classes[shown].tolist(), totals[shown].clip(1), counts, strict=True)],
        "hidden": len(classes) - len(shown),
    }
