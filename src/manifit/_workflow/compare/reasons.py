"""The report's account of a model: its SHAP values, which it calls reasons, and its responses."""

import math
from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from manifit._model.table_model import TableModel
from manifit._report.contents import Reasons, Response
from manifit._report.map_page import RowReasons
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, in_words
from manifit._selection.plan import FoldPlan
from manifit._table.frames import frame_of, workable
from manifit._table.kinds import BOOLEAN, CATEGORY, CODE, NUMBER
from manifit._table.text import value_text
from manifit._workflow.explain.api import explanation_of
from manifit._workflow.explain.result import Explanation

_STEPS = 50_000  # in all the walks together, so that the report stays quick
_FEWEST_CHECKED, _MOST_CHECKED, _CHECK_WALKS = 8, 100, 16  # The last is for each checked row.
_ROW_REASONS, _RESPONSES = 5, 4
_GRID, _MOST_LEVELS, _MOST_CLASSES = 15, 8, 5
_MOST_VALUES = 20_000_000  # rows times columns


def reasons_for(
    model: TableModel, fold_models: Sequence[Any], folds: Array, X: Any, decided: Array
) -> Reasons:
    """Explain each row by the model of its fold, which gave the prediction that the page shows.

    With many classes, each row's ``decided`` one is explained.
    """
    if X.shape[0] * X.shape[1] > _MOST_VALUES:
        raise InputError("the table has too many columns")
    has_many_classes = len(getattr(model, "classes_", ())) > 2

    def explained(fold: int, rows: Array, steps: float) -> Explanation:
        own, labels = copy(model), decided[rows] if has_many_classes else None
        own.encoder_, own.estimator_ = fold_models[fold]
        return explanation_of(
            own, X[rows], model._part("background_", "reasons").rows, labels, steps
        )

    rows = {fold: np.flatnonzero(folds == fold) for fold in np.unique(folds).tolist()}
    found = {k: explained(k, own, _STEPS * len(own) / len(folds)) for k, own in rows.items()}
    last = found[fold := max(found)]
    # Trees are exact, and so on another scale, only in the folds that have no unseen levels.
    sizes = np.vstack([np.abs(own.values) for own in found.values() if own.scale == last.scale])
    sizes, error = sizes.mean(axis=0), np.take_along_axis(last.errors, last._main(3), 1).mean()
    if (
        not last.exact and not error
    ):  # There were too many rows to sample, so a few are, as a check.
        steps = _CHECK_WALKS * len(sizes)
        count = np.clip(_STEPS // steps, _FEWEST_CHECKED, _MOST_CHECKED)
        some = np.sort(np.random.default_rng(0).permutation(len(rows[fold]))[:count])
        checked = explained(fold, rows[fold][some], min(len(some) * steps, 4 * _STEPS))
        error = np.take_along_axis(np.abs(last.values[some] - checked.values), checked._main(3), 1)
        sizes = (sizes + (np.abs(checked.values) - np.abs(last.values[some])).mean(axis=0)).clip(0)
    accuracy = "exact" if last.exact else "estimated"
    if np.any(error):
        accuracy += f": a row's main ones are typically off by {in_words(np.mean(error), 1)}"
    by_row = _by_row([*found.values()], np.argsort(folds, kind="stable"), accuracy)
    return Reasons(last.columns, sizes, last._quantity(), accuracy, by_row)


def _by_row(folds: list[Explanation], order: Array, accuracy: str) -> RowReasons:
    """Join the folds' explanations, whose rows one after another are those of ``order``."""
    captions: dict[tuple[str, str], int] = {}
    parts = []
    for found in folds:
        main, count = found._main(_ROW_REASONS), len(found.values)
        labels, which = np.unique(np.broadcast_to(found.label, count).astype(str), False, True)
        quantities = [found._quantity(None if found.label is None else own) for own in labels]
        keys = [captions.setdefault((own, found.scale), len(captions)) for own in quantities]
        bases = np.broadcast_to(found.base, count)
        values, totals = np.take_along_axis(found.values, main, 1), bases + found.values.sum(axis=1)
        parts.append((main, values, bases, totals, np.array(keys)[which]))
    joined = (np.concatenate(own)[np.argsort(order)] for own in zip(*parts, strict=True))
    texts = [f"How the columns add up to {quantity} ({accuracy})" for quantity, _ in captions]
    return RowReasons(folds[0].columns, texts, [scale for _, scale in captions], *joined)


def responses_of(model: TableModel, plan: FoldPlan, reasons: Reasons) -> list[Response]:
    """Set each of the main columns to several values in the background rows, and predict them."""
    if sparse.issparse(plan.X):
        return []
    background = model._part("background_", "reasons").rows
    # Each row is repeated for each value, so a very wide table keeps only some of them.
    step = math.ceil(_GRID * math.prod(background.shape) / _MOST_VALUES)
    kept = np.arange(0, background.shape[0], step)
    responses: list[Response] = []
    for at in np.argsort(-reasons.sizes, kind="stable")[: 5 * _RESPONSES].tolist():
        name, is_table = reasons.columns[at], isinstance(plan.X, pl.DataFrame)
        column = plan.X.get_column(name) if is_table else pl.Series(plan.X[:, at])
        grid = _grid(column, plan.kinds.get(name, NUMBER))
        if grid is None or len(grid) < 2 or not reasons.sizes[at] or len(responses) == _RESPONSES:
            continue
        count = len(kept)
        rows = background[np.tile(kept, len(grid))]
        values = grid[np.arange(len(grid)).repeat(count)]
        if is_table:
            rows = frame_of([values.alias(name) if c.name == name else c for c in rows])
        else:
            rows = rows.astype(float)
            rows[:, at] = values
        curves = {
            n: own.reshape(-1, count).mean(axis=1) for n, own in _outputs(model, rows, plan).items()
        }
        is_number = grid.dtype.is_numeric() and plan.kinds.get(name, NUMBER) == NUMBER
        places = grid.to_numpy().astype(float) if is_number else [*map(value_text, grid)]
        responses.append(Response(name, places, curves))
    return responses


def _grid(column: pl.Series, kind: str) -> pl.Series | None:
    """Return values across a column of numbers, or the commonest levels of a category."""
    cells = workable(column).drop_nulls()
    if kind == NUMBER and cells.dtype.is_numeric():
        cells = cells.filter(cells.is_finite()).sort()
        places = np.linspace(0.02, 0.98, _GRID) * len(cells)
        return cells[places.astype(int)].unique(maintain_order=True) if len(cells) else None
    if kind not in (CATEGORY, CODE, BOOLEAN):
        return None
    counts = cells.alias("level").value_counts().sort(["count", "level"], descending=[True, False])
    return counts["level"].head(_MOST_LEVELS)


def _outputs(model: TableModel, rows: Any, plan: FoldPlan) -> dict[str, Array]:
    """Return the predictions, or the probabilities of the flagged class or the commonest ones."""
    if plan.classes is None:
        return {"": model.predict(rows)}
    probabilities, decision = model.predict_proba(rows), model._part("decision_", "classes")
    counts = np.unique(plan.y, return_counts=True)[1]
    shown = plan.classes[np.sort(np.argsort(-counts, kind="stable")[:_MOST_CLASSES])]
    labels = [decision.positive_class(plan.classes)] if len(counts) == 2 else shown.tolist()
    return {str(own): probabilities[:, np.searchsorted(plan.classes, own)] for own in labels}
