"""Whether the model's predictions and decisions have moved, which needs no target."""

from collections.abc import Iterator

import numpy as np

from manifit._core.predictions import Predictions
from manifit._model.measures import main_output, outputs_of
from manifit._model.summaries import Summaries
from manifit._model.table_model import TableModel
from manifit._report.check_page import Finding, Shares
from manifit._runtime.arrays import Array
from manifit._workflow.check.drift import bin_shares, distinct_numbers, level_shares, percent
from manifit._workflow.check.evidence import TEST_LEVEL, Dependence, p_of_difference, p_of_shares
from manifit._workflow.check.shifts import bin_codes, unpadded

# The held-out answers came from the folds' models, which differ a little from the final one. So
# these are larger than the effect that flags a single column.
_MEAN_MOVES = 0.25  # in standard deviations of the predictions
_DECISIONS_MOVE = 0.1  # as a share of the rows


def answer_findings(
    model: TableModel,
    summaries: Summaries,
    found: Predictions,
    timeless: Predictions | None,
    dependence: Dependence,
) -> list[Finding]:
    """Compare the answers with the held-out ones.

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
    return int(model.decision_.positive_class(classes) == classes[1])


def _mean(
    model: TableModel, summaries: Summaries, found: Predictions, dependence: Dependence
) -> Finding:
    outputs = outputs_of(model, found)
    changes = outputs.mean(axis=0) - summaries.output_means
    at, tests = _shown_class(model, changes), outputs.shape[1] if outputs.shape[1] > 2 else 1
    before, now = float(summaries.output_means[at]), float(outputs[:, at].mean())
    rows = dependence.worth(outputs[:, at], summaries.tested, len(outputs))
    spread = max(summaries.output_spreads[at], outputs[:, at].std())
    p_value = p_of_difference(now - before, spread * np.sqrt(np.sum(1 / np.array(rows)))) * tests
    is_large = np.abs(changes).sum() >= _MEAN_MOVES * summaries.output_spreads.sum()
    if model.decision_ is None:
        what, texts = _quantity(model), distinct_numbers([now, before])
    else:
        what, texts = f'probability of "{model.classes_[at]}"', [percent(now), percent(before)]
    text = f"the mean {what} is {texts[0]}, against {texts[1]}"
    return Finding("predictions", before, now, None, text, bool(p_value < TEST_LEVEL and is_large))


def _quantity(model: TableModel) -> str:
    return "prediction" if model.exposure_ is None else "predicted rate"


def _decision_shares(model: TableModel, summaries: Summaries, found: Predictions) -> Array:
    decided = np.searchsorted(model.classes_, found.predicted)
    counts = np.array([summaries.decisions, np.bincount(decided, minlength=len(model.classes_))])
    return counts / counts.sum(axis=1, keepdims=True)


def _decisions(
    model: TableModel, summaries: Summaries, found: Predictions, dependence: Dependence
) -> Finding:
    before, now = _decision_shares(model, summaries, found)
    label = model.classes_[at := _shown_class(model, now - before)]
    rows = dependence.worth(
        1.0 * (found.predicted == label), summaries.tested, len(found.predicted)
    )
    is_sure = p_of_shares(before, now, *rows) < TEST_LEVEL
    flagged = bool(is_sure and np.abs(now - before).sum() / 2 >= _DECISIONS_MOVE)
    text = f'{percent(now[at])} of the rows are called "{label}", against {percent(before[at])}'
    return Finding("decisions", float(before[at]), float(now[at]), None, text, flagged)


def answer_shares(model: TableModel, summaries: Summaries, found: Predictions) -> list[Shares]:
    """Return the distributions of any decisions and of the predictions, before and now."""
    shares, title = [], _quantity(model)
    if model.decision_ is not None:
        classes, title = model.classes_, "probability of the likeliest class"
        if len(classes) == 2:
            title = f'probability of "{model.decision_.positive_class(classes)}"'
        if any(summaries.decisions):
            both = _decision_shares(model, summaries, found)
            shares.append(level_shares("decision", [*map(str, classes)], both))
    edges, counts = unpadded(summaries.output_edges, summaries.output_counts)
    if len(edges):
        codes = bin_codes(main_output(model, outputs_of(model, found)), edges)
        both = np.array([counts, np.bincount(codes, minlength=len(counts))])
        shares.append(bin_shares(title, edges, both / both.sum(axis=1, keepdims=True), digits=3))
    return shares
