"""How the model did on the new rows that have a target: its score, calibration and coverage."""

from typing import Any, NamedTuple

import numpy as np

from manifit._core.candidate import FEWEST_SHARING
from manifit._core.predictions import Predictions, Truth
from manifit._model.measures import calibration_gaps
from manifit._model.summaries import Summaries
from manifit._model.table_model import TableModel
from manifit._report.check_page import Finding, Reliability
from manifit._report.fit_page import metric_in_words
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, in_words
from manifit._selection.metrics import RANKING, Metric
from manifit._workflow.check.drift import percent
from manifit._workflow.check.evidence import TEST_LEVEL, Dependence, p_of_difference, p_of_shares

FEWEST_JUDGED = 20  # rows. A bootstrap of fewer says too little about its own error.
_RESAMPLES, _RESAMPLED_ROWS = 100, 5000
# A fall in the score matters if it adds this share to the error, or takes this share of the lead
# over ignoring the features. The second is what a weak model has to lose.
_OF_ERROR, _OF_LEAD = 0.1, 0.25
# A bias of this share of the errors' spread adds as much to the squared error. For rare events and
# small counts, a share of the predicted total matters sooner.
_OF_SPREAD, _OF_TOTAL = 0.3, 0.2
_LEVEL, _COVERAGE_FALLS = 0.9, 0.05
_BANDS = 10
_FINEST_ERROR = 0.001  # as a share of the score. A smaller one adds no more digits.


class Scored(NamedTuple):
    """Some aligned rows, their truth, and the model's answers for them."""

    X: Any
    truth: Truth
    found: Predictions
    dependence: Dependence

    def worth(self, values: Array, before: float) -> tuple[float, float]:
        """Return what so many held-out rows, and these rows, are worth as independent ones."""
        weight = np.ones(len(values)) if self.truth.weight is None else self.truth.weight
        share = weight.mean() ** 2 / np.mean(weight**2)
        return self.dependence.worth(values, share * before, share * len(values))


def outcome_findings(
    model: TableModel, metric: Metric, scored: Scored, notes: list[str]
) -> list[Finding]:
    """Return those of the score, the calibration and the coverage that the rows can give."""
    found = [_score(model, metric, scored)]
    if found[0] is None:
        notes.append(
            f"every row has the same target, so {metric_in_words(metric.name)} has no meaning"
        )
    if len(scored.truth.y) >= FEWEST_SHARING:  # The mean of fewer would give their targets away.
        found += [_calibration(model, scored), _coverage(model, scored)]
    return [own for own in found if own is not None]


def _score(model: TableModel, metric: Metric, scored: Scored) -> Finding | None:
    """Return the score beside the stated one, unless these rows leave it no meaning."""
    truth, found, summaries = scored.truth, scored.found, model.summaries_
    if model.decision_ is not None:
        truth = truth._replace(y=np.searchsorted(model.classes_, truth.y))
        found = found._replace(predicted=np.searchsorted(model.classes_, found.predicted))
    if not _has_meaning(metric, truth):
        return None
    score = metric(truth, found)
    error, bias = _bootstrap(metric, truth, found, scored.dependence.groups, score)
    sign = -1 if metric.name.startswith("neg_") else 1
    words = f"its {metric_in_words(metric.name)} is {_with_error(sign * score, error)}"
    if summaries is None:
        return Finding("score", None, score, error, words, False)
    words += f", against {_with_error(sign * summaries.score, summaries.score_error)} stated"
    fell = _has_fallen(summaries, score - bias, error, len(truth.y))
    return Finding("score", summaries.score, score, error, words, fell)


def _with_error(score: float, error: float) -> str:
    """Return a score and its error, both rounded to the error's second digit."""
    size = max(error, _FINEST_ERROR * abs(score))
    decimals = max(1 - int(np.floor(np.log10(size))), 0) if 0 < size < np.inf else 3
    return " ± ".join(f"{round(own, decimals) + 0.0:,.{decimals}f}" for own in (score, error))


def _has_meaning(metric: Metric, truth: Truth) -> bool:
    return metric.name not in (*RANKING, "r2") or bool(np.ptp(truth.y))


def _bootstrap(
    metric: Metric, truth: Truth, found: Predictions, groups: Array | None, score: float
) -> tuple[float, float]:
    """Return a score's standard error, and how far so few rows lower it, as they do macro F1.

    Whole groups are drawn. Of many rows only some are, and the figures are scaled to them all.
    """
    rng, count = np.random.default_rng(0), len(truth.y)
    groups = np.arange(count) if groups is None else np.unique(groups, return_inverse=True)[1]
    groups = groups if groups.any() else np.arange(count)
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    drawn = min(max(len(sizes) * _RESAMPLED_ROWS // count, 2), len(sizes))
    starts, scores = np.cumsum(sizes) - sizes, []
    for picks in rng.integers(len(sizes), size=(_RESAMPLES, drawn)):
        own = sizes[picks]
        rows = order[np.arange(own.sum()) + np.repeat(starts[picks] - (np.cumsum(own) - own), own)]
        if _has_meaning(metric, truth.at(rows)):
            scores.append(metric(truth.at(rows), found.at(rows)))
    scores, share = scores or [score], drawn / len(sizes)
    return float(np.std(scores) * share**0.5), float(min(np.mean(scores) - score, 0) * share)


def _has_fallen(summaries: Summaries, score: float, error: float, rows: int) -> bool:
    """Return whether the score is surely lower than the stated one, by enough to matter.

    Either sample may have missed the rare large errors, so each one's noise is a floor for the
    other's.
    """
    ratio = min(rows / summaries.tested, 1)
    stated_error = max(summaries.score_error, error * (rows / summaries.tested) ** 0.5)
    fall = summaries.score - score
    is_sure = p_of_difference(fall, stated_error * (1 + 1 / ratio) ** 0.5) / 2 < TEST_LEVEL
    return bool(rows >= FEWEST_JUDGED and is_sure and fall > least_fall(summaries))


def least_fall(summaries: Summaries) -> float:
    """Return the smallest fall from the stated score that matters."""
    perfect = 0 if summaries.metric.startswith("neg_") else 1
    lead = max(summaries.score - summaries.baseline, 0)
    return min(_OF_ERROR * (perfect - summaries.score), _OF_LEAD * lead)


def _calibration(model: TableModel, scored: Scored) -> Finding | None:
    """Compare the mean of what happened with the mean of what the model expected."""
    truth, summaries = scored.truth, model.summaries_
    if not _has_expectations(model, scored):
        return None
    gaps = calibration_gaps(model, truth, scored.found)
    expected, observed = truth.mean(gaps.expected), truth.mean(gaps.observed)
    gap, flagged = observed - expected, False
    if summaries is not None and len(truth.y) >= FEWEST_JUDGED:
        spread = max(summaries.gap_spread, truth.mean((gaps.values - gap) ** 2) ** 0.5)
        rows = np.array(scored.worth(gaps.values, summaries.tested))
        is_sure = (
            p_of_difference(gap - summaries.gap, spread * np.sum(1 / rows) ** 0.5) < TEST_LEVEL
        )
        is_amount = gaps.observed.min() >= 0 and expected > 0
        least = min(
            _OF_SPREAD * summaries.gap_spread, _OF_TOTAL * expected if is_amount else np.inf
        )
        flagged = bool(is_sure and min(abs(gap), abs(gap - summaries.gap)) >= least)
    if model.decision_ is None and model.quantile is None:
        text = (
            f"the mean target is {in_words(observed, 4)}, and it predicts {in_words(expected, 4)}"
        )
    else:
        text = (
            f"{percent(observed)} of the rows {_event(model)}, and it expects {percent(expected)}"
        )
    return Finding("calibration", expected, observed, None, text, flagged)


def _has_expectations(model: TableModel, scored: Scored) -> bool:
    return model.decision_ is None or scored.found.probabilities is not None


def _event(model: TableModel) -> str:
    if model.decision_ is None:
        return "are at or below their prediction"
    if len(model.classes_) > 2:
        return "have their likeliest class"
    return f'are "{model.decision_.positive_class(model.classes_)}"'


def reliability_of(model: TableModel, scored: Scored) -> Reliability | None:
    """Return the calibration in bands of the predictions, each of which has many rows."""
    truth = scored.truth
    bands = min(len(truth.y) // FEWEST_JUDGED, _BANDS)
    if bands < 2 or not _has_expectations(model, scored):
        return None
    expected, observed = calibration_gaps(model, truth, scored.found)
    if model.quantile is not None:
        expected = truth.totals(scored.found.predicted)
    # Rows with equal predictions are dealt at random, since a file may be sorted by its target.
    order = np.lexsort([np.random.default_rng(0).random(len(expected)), expected])
    parts = np.array_split(order, bands)
    x, y = (np.array([truth.at(own).mean(v[own]) for own in parts]) for v in (expected, observed))
    if model.decision_ is None and model.quantile is None:
        return Reliability(x, y, "mean prediction", "mean target", None)
    x_label = "mean prediction" if model.decision_ is None else "stated probability"
    return Reliability(x, y, x_label, f"share that {_event(model)}", model.quantile)


def _coverage(model: TableModel, scored: Scored) -> Finding | None:
    """Return how often the intervals held the truth, if the model has enough errors for them."""
    (X, truth, found, _), intervals = scored, model.intervals_
    if intervals is None:
        return None
    try:
        intervals._rank(_LEVEL, tails=2)
    except InputError:
        return None
    if found.probabilities is None:
        lower, upper = intervals.bounds(X, truth.totals(found.predicted), _LEVEL)
        held, what = (lower <= truth.y) & (truth.y <= upper), "intervals"
    else:
        decided, actual = (
            np.searchsorted(model.classes_, own) for own in (found.predicted, truth.y)
        )
        sets = intervals.sets(found.probabilities, decided, _LEVEL)
        held, what = sets[np.arange(len(sets)), actual], "sets of classes"
    share, rows = truth.mean(held), scored.worth(1.0 * held, len(intervals.scores))
    is_sure = p_of_shares(np.array([_LEVEL]), np.array([share]), *rows) / 2 < TEST_LEVEL
    text = f"its {_LEVEL:.0%} {what} hold the truth in {percent(share)} of the rows"
    flagged = is_sure and share <= _LEVEL - _COVERAGE_FALLS
    return Finding("coverage", _LEVEL, share, None, text, flagged)
