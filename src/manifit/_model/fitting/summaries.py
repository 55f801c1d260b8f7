"""Count a fit's columns and held-out answers into its ``Summaries``."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from manifit._core.candidate import FEWEST_SHARING
from manifit._core.predictions import Predictions, Truth
from manifit._model.measures import (
    bin_codes,
    calibration_gaps,
    categories_of,
    decision_counts,
    fractional,
    level_codes,
    main_output,
    measured,
    measures_for,
    outputs_of,
)
from manifit._model.summaries import Summaries
from manifit._model.table_model import TableModel
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array
from manifit._selection.metrics import metric_for
from manifit._selection.problem import Problem
from manifit._selection.trials import baseline_trial
from manifit._table.columns import flat
from manifit._table.encode.categories import CategoryEncoder
from manifit._table.text import as_text

MOST_ROWS = 20_000  # that are counted; a larger table is sampled
_FEWEST_ROWS, _MOST_VALUES = 500, 1_000_000  # A wide table has a smaller sample.
_REFIT_ROWS = 2000  # that the final model is asked about
_MOST_LEVELS = 30  # that are counted singly
_WIDE = 300  # columns. More get fewer bins, and of a sparse matrix only the fullest are counted.
_ROUNDING = 1e-12  # Values that differ by a smaller share of their size stay in one bin.
# The tails have narrow bins, since a column that is mostly zero has all its values there.
_QUANTILES = np.array([1, 2.5, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 97.5, 99]) / 100
_WIDE_QUANTILES = np.array([0.1, 0.5, 0.9])


def summaries_of(model: TableModel, problem: Problem, held_out: Predictions) -> Summaries:
    """Summarise a fit. The ``held_out`` answers are decided, and multiplied by any exposures."""
    plan, truth = problem.plan, problem.plan.tested
    if truth.exposure is not None:
        held_out = held_out._replace(predicted=held_out.predicted / truth.exposure)
    size, groups = 1.0, None
    if plan.grouping is not None and problem.groups is not None and not plan.goes_forward:
        sizes = np.unique(plan.grouping.keys, return_counts=True)[1]
        size, groups = float(sizes @ sizes / sizes.sum()), problem.groups
    answers = _of_answers(model, held_out)
    return Summaries(
        **_of_columns(model, plan.X),
        levels={
            name: _level_counts(own, plan.X[name], own in problem.categories_of_all_rows)
            for name, own in categories_of(model).items()
        },
        target=problem.target.name,
        weight=problem.weight,
        groups=groups,
        group_size=size,
        tested=len(truth.y),
        target_deviation=_target_deviation(model, truth),
        **answers,
        **_of_refit(model, plan.X, answers["output_edges"]),
        **_of_exposure(plan.truth.exposure),
        total_spread=(
            0.0 if truth.exposure is None else float(truth.totals(held_out.predicted).std())
        ),
        **_of_score(model, problem, truth, held_out),
    )


def _of_columns(model: TableModel, X: Any) -> dict[str, Any]:
    width = min(X.shape[1], _WIDE) if sparse.issparse(X) else X.shape[1]
    sample = X[sampled_rows(X.shape[0], np.clip(_MOST_VALUES // width, _FEWEST_ROWS, MOST_ROWS))]
    measures: dict[str, list[str]] = {}
    if sparse.issparse(X):
        filled, sizes = np.unique(sparse.csr_array(sample).indices, return_counts=True)
        places = np.sort(filled[np.argsort(-sizes, kind="stable")[:_WIDE]])
        values = dense(sample[:, places]).T
    elif not model.schema_.kinds:
        places, values = np.arange(width), sample.T
    else:
        found = [*_measured_columns(model, sample, measures)]
        places = np.array([place for place, _ in found])
        values = np.array([own for _, own in found]).reshape(len(found), len(sample))
    edges, counts = _binned(values, _QUANTILES if len(values) <= _WIDE else _WIDE_QUANTILES)
    arrays = {"places": places.astype(np.int32), "edges": edges, "counts": counts}
    are_whole = ~fractional(values).any(axis=1)
    return arrays | {"are_whole": are_whole, "measures": measures}


def _measured_columns(
    model: TableModel, sample: pl.DataFrame, measures: dict[str, list[str]]
) -> Iterator[tuple[int, Array]]:
    """Yield each measured number with its column's place, and add to the ``measures``."""
    kinds, categories = model.schema_.columns, categories_of(model)
    for place, column in enumerate(sample.get_columns()):
        if (name := column.name) in categories:
            continue
        if wanted := measures_for(column, kinds[name]):
            measures[name] = wanted
        yield from ((place, own) for own in measured(model, column, kinds[name], wanted))


def sampled_rows(count: int, most: int) -> Any:
    """Return the places of at most so many rows, at random but in their order."""
    if count <= most:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def _shared(counts: Array) -> Array:
    return np.where(counts < FEWEST_SHARING, 0, counts)


def _binned(values: Array, quantiles: Array) -> tuple[Array, Array]:
    """Cut each row of ``values`` near its quantiles, and return the edges and the counts."""
    ordered = np.sort(np.array(values, float, order="C"), axis=1)  # NaN goes last.
    (count, length), known = ordered.shape, np.sum(~np.isnan(ordered), axis=1, keepdims=True)
    cuts = _cuts(ordered, known, quantiles)
    low, high = (
        np.take_along_axis(ordered, own.clip(0, length - 1), axis=1) for own in (cuts - 1, cuts)
    )
    is_cut = cuts < known
    with np.errstate(all="ignore"):
        step = 10 ** np.floor(np.log10(high / 2 - low / 2))
        edges = np.where(is_cut, np.round((low / 2 + high / 2) / step) * step, np.inf)
        short = edges.astype(np.float32)
    if np.all((low < short) & (short < high) | ~is_cut):
        edges = short
    bounds = np.hstack([np.zeros((count, 1), int), cuts, known, np.full((count, 1), length)])
    return edges, _shared(np.diff(bounds, axis=1)).astype(np.uint16)


def _cuts(ordered: Array, known: Array, quantiles: Array) -> Array:
    """Return where in each sorted row a bin starts, padded with the number of ``known`` values.

    A bin starts where the value rises, and leaves enough rows on both sides.
    """
    count, length = ordered.shape
    rises = np.zeros(ordered.shape, bool)
    rises[:, 1:] = ordered[:, 1:] > ordered[:, :-1] + _ROUNDING * np.abs(ordered[:, :-1])
    rises &= (np.arange(length) >= FEWEST_SHARING) & (np.arange(length) <= known - FEWEST_SHARING)
    # One search serves all the rows, laid end to end between two places that are in no row.
    starts, allowed = np.arange(count)[:, None] * length, np.flatnonzero(rises)
    allowed, wanted = np.concatenate([[-1], allowed, [rises.size]]), quantiles * known
    after = np.searchsorted(allowed, starts + wanted)
    below, above = allowed[after - 1] - starts, allowed[after] - starts
    takes_below = (below >= 0) & ((above >= length) | (wanted - below < above - wanted))
    cuts, last = np.minimum(np.where(takes_below, below, above), known), np.zeros(count, int)
    for own in cuts.T:
        is_apart = own - last >= FEWEST_SHARING
        last = np.where(is_apart, own, last)
        own[~is_apart] = known[~is_apart, 0]
    return np.sort(cuts, axis=1)


def _level_counts(category: CategoryEncoder, column: pl.Series, is_sample: bool) -> list[int]:
    """Count a category's rows, as new rows like them would be counted.

    A level that only just has enough rows to be known would be rare without any one of them, so
    its rows foretell how many more of the new rows will have unknown levels (Good, 1953). Each
    known level gives up an equal part of that number (Ney, Essen and Kneser, 1994).

    That does not hold if the column ``is_sample`` of the rows that the levels came from. A level
    with few rows here may have had many there.
    """
    found = as_text(flat(column)).alias("cell").value_counts()
    named, sizes = len(category.levels) - category.has_pool, found["count"].to_numpy()
    codes = level_codes(category, found["cell"], named)
    totals = np.bincount(codes, sizes, named + 3)
    known, largest_rare = totals[:named], sizes[codes == named + 1].max(initial=0)
    unseen = known[(known <= largest_rare + 1) & (not is_sample)].sum()
    known = (known - unseen / max(np.count_nonzero(known), 1)).clip(0)
    # The levels are in order of size, but one of them may be the empty cell, which has no count.
    single = min(np.flatnonzero(known >= FEWEST_SHARING).max(initial=-1) + 1, _MOST_LEVELS)
    counts = [*known[:single], known[single:].sum(), totals[-2] + unseen, totals[-1]]
    return _shared(np.round(counts).astype(int)).tolist()


def _of_answers(model: TableModel, held_out: Predictions) -> dict[str, Any]:
    found = held_out.at(sampled_rows(len(held_out.predicted), MOST_ROWS))
    outputs = outputs_of(model, found)
    edges, counts = _binned(main_output(model, outputs)[None], _QUANTILES)
    return {
        "output_means": outputs.mean(axis=0),
        "output_spreads": outputs.std(axis=0),
        "output_edges": edges[0],
        "output_counts": counts[0],
        "decisions": _decision_counts(model, found),
    }


def _decision_counts(model: TableModel, found: Predictions) -> list[int]:
    return [] if model.decision_ is None else _shared(decision_counts(model, found)).tolist()


def _of_refit(model: TableModel, X: Any, edges: Array) -> dict[str, Any]:
    """Count the final model's answers for some training rows, in the held-out answers' bins."""
    found = model._predictions(model.encoder_.transform(X[sampled_rows(X.shape[0], _REFIT_ROWS)]))
    outputs = outputs_of(model, found._replace(predicted=np.ravel(found.predicted)))
    return {
        "refitted": len(outputs),
        "refit_means": outputs.mean(axis=0),
        "refit_counts": _counts_between(edges, main_output(model, outputs)),
        "refit_decisions": _decision_counts(model, found),
    }


def _counts_between(edges: Array, values: Array) -> Array:
    counts = np.bincount(bin_codes(values, edges), minlength=len(edges) + 2)
    return _shared(counts).astype(np.uint16)


def _of_exposure(exposure: Array | None) -> dict[str, Any]:
    edges, counts, mean = np.empty(0), np.empty(0, np.uint16), 1.0
    if exposure is not None:
        sample, mean = exposure[sampled_rows(len(exposure), MOST_ROWS)], float(exposure.mean())
        edges = _binned(sample[None], _QUANTILES)[0][0]
        if not np.isfinite(edges).any():  # One value has no bins, but a new unit must still show.
            edges = np.array([float(f"{own:.2g}") for own in (mean / 1.5, mean * 1.5)])
        counts = _counts_between(edges, sample)
    return {"exposure_edges": edges, "exposure_counts": counts, "exposure_mean": mean}


def _target_deviation(model: TableModel, truth: Truth) -> float:
    if model.decision_ is not None:
        shares = np.unique(truth.y, return_counts=True)[1] / len(truth.y)
        return float(np.sum(2 * shares * (1 - shares)))
    rates, weight = truth.rates()
    return float(np.average(np.abs(rates - np.average(rates, weights=weight)), weights=weight))


def _of_score(
    model: TableModel, problem: Problem, truth: Truth, held_out: Predictions
) -> dict[str, Any]:
    plan = problem.plan
    metric = plan.metric
    if metric.is_callable:
        metric = metric_for(problem.target, plan.truth, None, None, model.costs)
    parts = (plan.parts == part for part in np.unique(plan.parts))
    scores = np.array([metric(truth.at(own), held_out.at(own)) for own in parts])
    gaps = calibration_gaps(model, truth, held_out).values
    return {
        "metric": metric.name,
        "rare": metric.rare,
        "replaces_callable": plan.metric.is_callable,
        "score": float(scores.mean()),
        "score_error": float(scores.std() / np.sqrt(max(len(scores) - 1, 1))),
        "baseline": baseline_trial(replace(plan, metric=metric)).score,
        "gap": truth.mean(gaps),
        "gap_spread": truth.mean((gaps - truth.mean(gaps)) ** 2) ** 0.5,
    }
