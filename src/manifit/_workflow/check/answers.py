"""Whether the model's predictions and decisions have moved, which needs no target."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from manifit._core.predictions import Predictions
from manifit._model.measures import bin_codes, decision_counts, main_output, outputs_of
from manifit._model.summaries import Summaries
from manifit._model.table_model import TableModel
from manifit._report.check_page import Finding, Shares
from manifit._runtime.arrays import Array
from manifit._workflow.check.drift import bin_shares, distinct_numbers, level_shares, percent
from manifit._workflow.check.evidence import TEST_LEVEL, Dependence, p_of_difference, p_of_shares
from manifit._workflow.check.shifts import unpadded

# These are larger than the effect that flags a single column.
_MEAN_MOVES = 0.25  # in standard deviations of the predictions
_DECISIONS_MOVE = 0.1  # as a share of the rows
# A weak model's predictions hardly vary, so a move must also be this share of the target's mean
# absolute deviation. That is 2 points for a probability of 7%.
_OF_TARGET = 0.15


class _Reference(NamedTuple):
    """The mean outputs, or the shares of the decisions, that so many ``rows`` had at the fit.

    There are two: the folds' models on held-out rows, and the final model on training rows. Either
    can differ from what the final model says of new rows, although nothing has changed.
    """

    values: Array
    rows: int


def _nearer(references: list[_Reference], now: Array) -> _Reference:
    return min(references, key=lambda own: np.abs(now - own.values).sum())


def _beyond(references: list[_Reference], now: Array) -> float:
    """Return how far the values lie outside the range of the references, in total."""
    values = np.array([own.values for own in references])
    return float(np.abs(now - now.clip(values.min(axis=0), values.max(axis=0))).sum())


def _mean_references(summaries: Summaries) -> list[_Reference]:
    return [
        _Reference(summaries.output_means, summaries.tested),
        _Reference(summaries.refit_means, summaries.refitted),
    ]


def _decision_references(summaries: Summaries) -> list[_Reference]:
    both = (summaries.decisions, summaries.tested), (summaries.refit_decisions, summaries.refitted)
    return [_Reference(np.divide(own, sum(own)), rows) for own, rows in both if any(own)]


def answer_findings(
    model: TableModel,
    summaries: Summaries,
    found: Predictions,
    timeless: Predictions | None,
    dependence: Dependence,
) -> list[Finding]:
    """Compare the answers with the held-out ones, and with those for the training rows.

    A change that time alone explains is not flagged: it must also show in the ``timeless`` answers,
    which are for the same rows with the training rows' times.
    """
    findings = [*_findings(model, summaries, found, dependence)]
    if timeless is None:
        return findings
    others = _findings(model, summaries, timeless, dependence)
    return [
        own._replace(flagged=False, text=f"{own.text}, which the later times explain")
        if own.flagged and not other.flagged
        else own
        for own, other in zip(findings, others, strict=True)
    ]


def _findings(
    model: TableModel, summaries: Summaries, found: Predictions, dependence: Dependence
) -> Iterator[Finding]:
    yield _mean(model, summaries, found, dependence)
    if model.decision_ is not None and any(summaries.decisions):
        yield _decisions(model, summaries, found, dependence)


def _shown_class(model: TableModel, changes: Array) -> int:
    """Return the place of the positive class, or of more classes the one that changed most."""
    if model.decision_ is None or len(classes := model.classes_) > 2:
        return int(np.abs(changes).argmax())
    return model.decision_.positive_place(classes)


def _mean(
    model: TableModel, summaries: Summaries, found: Predictions, dependence: Dependence
) -> Finding:
    outputs = outputs_of(model, found)
    references, means = _mean_references(summaries), outputs.mean(axis=0)
    nearer = _nearer(references, means)
    at, tests = _shown_class(model, means - nearer.values), len(means) if len(means) > 2 else 1
    before, now = float(nearer.values[at]), float(means[at])
    rows = dependence.worth(outputs[:, at], nearer.rows, len(outputs))
    spread = max(summaries.output_spreads[at], outputs[:, at].std())
    p_value = p_of_difference(now - before, spread * np.sqrt(np.sum(1 / np.array(rows)))) * tests
    is_large = _beyond(references, means) >= max(
        _MEAN_MOVES * summaries.output_spreads.sum(), _OF_TARGET * summaries.target_deviation
    )
    if model.decision_ is None:
        what, texts = _quantity(model), distinct_numbers([now, before])
    else:
        what, texts = f'probability of "{model.classes_[at]}"', [percent(now), percent(before)]
    text = f"the mean {what} is {texts[0]}, against {texts[1]}"
    return Finding("predictions", before, now, None, text, bool(p_value < TEST_LEVEL and is_large))


def _quantity(model: TableModel) -> str:
    return "prediction" if model.exposure_ is None else "predicted rate"


def _decision_shares(model: TableModel, found: Predictions) -> Array:
    return decision_counts(model, found) / len(found.predicted)


def _decisions(
    model: TableModel, summaries: Summaries, found: Predictions, dependence: Dependence
) -> Finding:
    references, now = _decision_references(summaries), _decision_shares(model, found)
    before, count = _nearer(references, now)
    label = model.classes_[at := _shown_class(model, now - before)]
    rows = dependence.worth(1.0 * (found.predicted == label), count, len(found.predicted))
    is_sure = p_of_shares(before, now, *rows) < TEST_LEVEL
    flagged = bool(is_sure and _beyond(references, now) / 2 >= _DECISIONS_MOVE)
    text = f'{percent(now[at])} of the rows are called "{label}", against {percent(before[at])}'
    return Finding("decisions", float(before[at]), float(now[at]), None, text, flagged)


def answer_shares(model: TableModel, summaries: Summaries, found: Predictions) -> list[Shares]:
    """Return the distributions of any decisions and of the predictions, at the fit and now."""
    shares, title = [], _quantity(model)
    if model.decision_ is not None:
        classes, title = model.classes_, "probability of the likeliest class"
        if len(classes) == 2:
            title = f'probability of "{model.decision_.positive_class(classes)}"'
        if any(summaries.decisions):
            now = _decision_shares(model, found)
            both = np.array([_nearer(_decision_references(summaries), now).values, now])
            shares.append(level_shares("decision", [*map(str, classes)], both))
    outputs, references = outputs_of(model, found), _mean_references(summaries)
    is_refit = _nearer(references, outputs.mean(axis=0)) is references[1]
    kept = summaries.refit_counts if is_refit else summaries.output_counts
    edges, counts = unpadded(summaries.output_edges, kept)
    if len(edges) and counts.any():
        codes = bin_codes(main_output(model, outputs), edges)
        both = np.array([counts, np.bincount(codes, minlength=len(counts))])
        shares.append(bin_shares(title, edges, both / both.sum(axis=1, keepdims=True), digits=3))
    return shares
