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
from manifit._selection.metrics import OF_DECISIONS

_MAX_CLASSES = 25  # in the confusion matrix
_CLASSES_ACROSS = 7  # A table of coefficients with more would not fit on paper.
_MOST_TERMS = 40  # in a table of p-values that is not folded away
_LABEL_LETTERS = 50  # of a class's name, in the label of an axis
_METRICS = {
    "r2": "R²",
    "f1_macro": "macro F1",
    "roc_auc": "ROC AUC",
    "neg_mean_poisson_deviance": "mean Poisson deviance",
    "neg_mean_tweedie_deviance": "mean Tweedie deviance",
}


def fit_page(report: FitReport, path: PathLike | None) -> Page:
    """Return the page of the scores, and of the best model's errors on held-out rows."""
    is_regression, best = report.classes is None, report.leaderboard.best.name
    names = *MODEL_NAMES, *(trial.name for trial in report.leaderboard.trials)
    warnings: dict[str, list[str]] = {name: [] for name in names}
    general: list[str] = []
    for warning in report.warnings:
        name = warning.partition(": ")[0]
        is_about_loser = name in warnings and name not in (best, *report.members)
        (warnings[name] if is_about_loser else general).append(warning)
    quantity = "rate" if report.has_exposure else "prediction"
    html = render(
        "report.html",
        **report._asdict() | {"warnings": general},
        losers_warnings=warnings,
        charts={name: svg_address(chart) for name, chart in _charts(report)},
        score=_score_in_words(report),
        responses=[
            (own, svg_address(_response_chart(own, quantity))) for own in report.diagnosis.responses
        ],
        class_count=0 if report.classes is None else len(report.classes),
        most_terms=_MOST_TERMS,
        classes_across=_CLASSES_ACROSS,
        confusion=None if is_regression else _confusion(report),
        most_dots=charts.MOST_DOTS,
        in_words=in_words,
    )
    return Page(html, path)


def metric_in_words(metric: str) -> str:
    """Return what a sentence calls a metric. That of a loss is for its value without the minus."""
    return _METRICS.get(metric, metric.removeprefix("neg_").replace("_", " "))


def _score_in_words(report: FitReport) -> str:
    """Return the sentences that give the best score in plain numbers, and any test score."""
    metric, best = report.leaderboard.metric, report.leaderboard.best
    is_loss = metric.startswith("neg_")

    def text(score: float) -> str:
        return charts.score_text(-score, best.score) if is_loss else charts.score_text(score)

    name = metric_in_words(metric)
    if follows_threshold := report.threshold and metric in OF_DECISIONS:
        name += ", by the likelier class,"
    words = f"Its {name} is {text(best.score)} ± {text(-best.std if is_loss else best.std)}"
    if metric != "r2":  # R² is already measured from guessing the mean.
        words += f", against {text(report.leaderboard.baseline.score)} for ignoring the features"
    if report.test_score is not None:
        rule = ", with the threshold," if follows_threshold else ""
        words += f". On the test rows{rule} it is {text(report.test_score)}"
    return f"{words}."


def leaderboard_html(leaderboard: Leaderboard, notes: list[str]) -> str:
    """Return the table of scores with its findings and notes, for a notebook."""
    return render("scores.html", leaderboard=leaderboard, notes=notes, brief=True)


def leaderboard_chart(leaderboard: Leaderboard) -> charts.Chart:
    """Return the chart of each model's score in each fold."""
    scores = {trial.name: trial.scores for trial in leaderboard.trials}
    return charts.scores_chart(
        scores, leaderboard.baseline.score, leaderboard.metric, leaderboard.unit
    )


def _charts(report: FitReport) -> Iterator[tuple[str, charts.Chart]]:
    diagnosis = report.diagnosis
    actual, predicted, probabilities = report.actual, report.decided, report.probabilities
    yield "scores", leaderboard_chart(report.leaderboard)
    if report.tenths is not None:
        yield "tenths", _tenths_chart(*report.tenths, report.quantile)
    elif report.classes is None:
        yield "residuals", charts.residuals_chart(actual, predicted)
    elif probabilities is not None and len(report.classes) == 2:
        at = int(report.threshold is None or report.threshold.label == report.classes[1])
        happened, name = (
            actual == report.classes[at],
            charts.short_name(report.classes[at], _LABEL_LETTERS),
        )
        labels = f"stated probability of {name}", f"share that were {name}"
        yield (
            "calibration",
            charts.calibration_chart(probabilities[:, at], happened, *labels, report.weight),
        )
    elif probabilities is not None:
        stated, right = probabilities.max(axis=1), actual == predicted
        labels = "stated probability of the chosen class", "share that were right"
        yield "calibration", charts.calibration_chart(stated, right, *labels, report.weight)
    if reasons := diagnosis.reasons:
        label = f"mean size of the change in {charts.short_name(reasons.quantity, 80)}"
        yield "reasons", charts.bar_chart(reasons.columns, reasons.sizes, label)


def _tenths_chart(predicted: Array, found: Array, quantile: float | None) -> charts.Chart:
    """Show the true rates against the predicted ones, or the shares below against the quantile."""
    labels = "predicted rate", "true rate"
    if quantile is not None:
        labels = "predicted", "share at or below the prediction"
    return charts.bands_chart(predicted, found, (0, predicted.max()), quantile, *labels)


def _response_chart(response: Response, quantity: str) -> charts.Chart:
    """Show a line across a number, or a dot for each level of a category."""
    column = charts.short_name(response.column, 2 * charts.LONG_NAME)
    first, *others = response.curves
    label = "mean probability" if first else f"mean {quantity}"
    if first and not others:
        label += f" of {charts.short_name(first, _LABEL_LETTERS)}"
    names = charts.distinct_names([*response.curves])
    curves = dict(zip(names, response.curves.values(), strict=True))
    if not isinstance(response.values, list):
        return charts.curves_chart(response.values, curves, column, label)
    rows = charts.distinct_names(response.values)
    marks: list[charts.Mark] = [charts.Rule("y", row, charts.EMPTY) for row in range(len(rows))]
    for (name, means), color in zip(curves.items(), charts.PALETTE, strict=False):
        marks.append(charts.Points(means, np.arange(len(means)), color))
        if len(curves) > 1:
            marks.append(charts.Line(means[:1], np.zeros(1), color, name))  # for the legend
    return charts.Chart(marks, f"{label}, by {column}", rows=rows)


def _confusion(report: FitReport) -> dict[str, Any]:
    """Return the counts of the commonest classes, with the classes in their own order."""
    classes = np.asarray(report.classes)
    codes, guesses = (np.searchsorted(classes, own) for own in (report.actual, report.decided))
    weight = np.ones(len(codes)) if report.weight is None else report.weight
    totals = np.bincount(codes, weight, len(classes))
    shown = np.sort(np.argsort(-totals, kind="stable")[:_MAX_CLASSES])
    if report.class_ranks is not None:
        shown = shown[np.argsort(report.class_ranks[shown], kind="stable")]
    sums = [np.bincount(guesses[codes == k], weight[codes == k], len(classes)) for k in shown]
    counts = np.round(sums)[:, shown].astype(int)
    return {
        "classes": charts.distinct_names(classes[shown].tolist(), _LABEL_LETTERS),
        "rows": [*zip(classes[shown].tolist(), totals[shown].clip(1), counts, strict=True)],
        # This is the counts' width in ems, by which a print shrinks them to fit.
        "ems": round(sum(max(0.65 * len(str(own)) + 0.4, 1.6) for own in np.max(counts, axis=0))),
        "hidden": len(classes) - len(shown),
    }
