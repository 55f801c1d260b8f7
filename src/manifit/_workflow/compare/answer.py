"""The sentence that opens a report: how good the winner is, in the terms that were asked for."""

import numpy as np

from manifit._core.predictions import Predictions, Truth
from manifit._losses.regression import Squared
from manifit._model.fitting.thresholds import Threshold
from manifit._model.fitting.whole import HeldOutRows
from manifit._runtime.arrays import Array
from manifit._runtime.errors import counted, in_words
from manifit._selection.metrics import MAPE, Metric
from manifit._selection.problem import Problem


def answer_of(
    problem: Problem, held_out: HeldOutRows, guessed: Predictions, cut: Threshold | None
) -> str:
    """Return how good the held-out answers are, beside those that were ``guessed`` blind."""
    truth, decided, metric = held_out.truth, held_out.predictions.predicted, problem.plan.metric
    target, blind = problem.target.name, problem.plan.corrected(guessed).predicted
    if metric.costs is not None:
        sentence = _of_costs(metric, truth, decided, metric.cheapest(guessed))
    elif metric.classes is not None:
        sentence = (
            _of_rare_class(target, truth, decided, cut)
            if cut
            else _of_classes(target, truth, decided, blind)
        )
    elif metric.quantile is not None:
        sentence = _of_quantile(target, metric.quantile, truth, decided, truth.totals(blind))
    elif problem.exposure:
        sentence = _of_rates(target, problem.exposure, truth, decided)
    else:
        sentence = _of_numbers(target, metric, truth, decided, blind)
    return f'{sentence} Rows are weighted by "{problem.weight}".' if problem.weight else sentence


def _of_costs(metric: Metric, truth: Truth, decided: Array, blind: Array) -> str:
    cost, constant = (in_words(metric.mean_cost(truth, own)) for own in (decided, blind))
    labels, counts = np.unique(blind, return_counts=True)
    return (
        f"Its decisions cost {cost} for each row, against {constant} for the best constant "
        f'decision, which is to call every row "{labels[counts.argmax()]}".'
    )


def _of_rare_class(target: str, truth: Truth, decided: Array, cut: Threshold) -> str:
    rare, flagged = truth.y == cut.label, decided == cut.label
    if truth.weight is not None:
        alarms = truth.mean(flagged & ~rare) / (truth.mean(~rare) or 1)
        return (
            f'It catches {cut.recall:.1%} of the rows whose {target} is "{cut.label}", with false '
            f"alarms in {alarms:.1%} of the others."
        )
    return (
        f"It catches {np.sum(flagged & rare):,} of the {rare.sum():,} rows whose {target} is "
        f'"{cut.label}", with {counted(int(np.sum(flagged & ~rare)), "false alarm")} among the '
        f"other {np.sum(~rare):,}."
    )


def _of_classes(target: str, truth: Truth, decided: Array, blind: Array) -> str:
    right = truth.y == decided
    share = f"{truth.mean(right):.1%}"
    rows = f"{right.sum():,} of {counted(len(right), 'row')} ({share})"
    return (
        f"It gets {target} right in {rows if truth.weight is None else f'{share} of the rows'}, "
        f"against {truth.mean(truth.y == blind):.1%} for guessing the commonest class."
    )


def _of_quantile(target: str, level: float, truth: Truth, bounds: Array, blind: Array) -> str:
    gap, blind_gap = (in_words(truth.mean(np.abs(own - truth.y))) for own in (bounds, blind))
    return (
        f"In {truth.mean(truth.y <= bounds):.1%} of the rows, {target} is at or below its "
        f"prediction, where {100 * level:g}% was asked for. The two are typically {gap} apart, "
        f"against {blind_gap} with one figure for all."
    )


def _of_rates(target: str, exposure: str, truth: Truth, predicted: Array) -> str:
    _, rates = _rates_by_band(truth, predicted, 5)
    return (
        f"For each unit of {exposure}, {target} came to {in_words(rates[-1])} in the fifth that it "
        f"rates highest, and {in_words(rates[0])} in the lowest fifth."
    )


def _of_numbers(target: str, metric: Metric, truth: Truth, predicted: Array, blind: Array) -> str:
    errors = [np.abs(truth.y - own) for own in (predicted, blind)]
    error, blind_error = (
        f"{truth.mean(own / truth.y):.1%}" if metric.name == MAPE else in_words(truth.mean(own))
        for own in errors
    )
    is_mean = metric.loss.log_link or (metric.loss == Squared() and metric.log_shift is None)
    guess = "guessing the mean" if is_mean and not metric.is_callable else "the best single guess"
    return (
        f"Predictions of {target} are typically off by {error}, against {blind_error} for {guess}."
    )


def _bands(truth: Truth, values: Array, count: int) -> Array:
    """Cut the rows, in the order of some values, into bands of about equal weight or exposure."""
    order, weight = np.argsort(values, kind="stable"), truth.rates()[1]
    weight = np.ones(len(order)) if weight is None else weight[order]
    bands = np.empty(len(order), int)
    bands[order] = (weight.cumsum() - weight / 2) / weight.sum() * count
    return np.unique(bands, return_inverse=True)[1]


def _rates_by_band(truth: Truth, predicted: Array, count: int) -> tuple[Array, Array]:
    """Return the predicted and the true rate in each band of the predicted rates."""
    (rates, weight), predicted = truth.rates(), predicted / truth.totals(np.ones(1))
    bands, weight = (
        _bands(truth, predicted, count),
        np.ones(len(rates)) if weight is None else weight,
    )
    means = [
        np.bincount(bands, weight * own) / np.bincount(bands, weight) for own in (predicted, rates)
    ]
    return means[0], means[1]


def tenths_of(metric: Metric, held_out: HeldOutRows) -> tuple[Array, Array] | None:
    """Return each tenth's mean prediction, and its true rate or its share below the quantile."""
    truth, predicted = held_out.truth, held_out.predictions.predicted
    if metric.quantile is not None:
        return _rates_by_band(Truth(truth.y <= predicted, truth.weight), predicted, 10)
    return None if truth.exposure is None else _rates_by_band(truth, predicted, 10)
