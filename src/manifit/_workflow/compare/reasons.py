"""The report's account of the final model: its SHAP values, and its response to columns."""

import math
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from manifit._model.table_model import TableModel
from manifit._report.contents import Reasons, Response
from manifit._report.map_page import RowReasons
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, counted, in_words
from manifit._selection.plan import FoldPlan
from manifit._table.frames import frame_of, workable
from manifit._table.kinds import BOOLEAN, CATEGORY, CODE, NUMBER
from manifit._table.text import value_text
from manifit._workflow.explain.api import explanation_of

_STEPS = 50_000  # in all the walks together, so that the report stays quick
_CHECKED_ROWS = 100
_ROW_REASONS, _RESPONSES = 5, 4
_GRID, _MOST_LEVELS, _MOST_CLASSES = 15, 8, 5
_MOST_VALUES = 20_000_000  # rows times columns


def reasons_for(model: TableModel, X: Any, decided: Array) -> Reasons:
    """Explain the mapped rows. With many classes, each row's ``decided`` one is explained."""
    background = model._part("background_", "reasons").rows
    if X.shape[0] * X.shape[1] > _MOST_VALUES:
        raise InputError("the table has too many columns")
    labels = decided if len(getattr(model, "classes_", ())) > 2 else None
    found = explanation_of(model, X, background, labels, _STEPS)
    overall, accuracy = found, "exact"
    if not found.exact:
        error = np.take_along_axis(found.errors, found._main(3), 1).mean()
        if not found.errors.any():  # There were too many rows to sample, so a few are, as a check.
            some = np.sort(np.random.default_rng(0).permutation(len(decided))[:_CHECKED_ROWS])
            overall = explanation_of(
                model, X[some], background, None if labels is None else labels[some], 4 * _STEPS
            )
            differences = np.abs(found.values[some] - overall.values)
            error = np.take_along_axis(differences, overall._main(3), 1).mean()
        accuracy = f"estimated: the main ones are typically off by {in_words(error, 1)}"
    _, first, places = np.unique(np.zeros(len(decided)) if labels is None else labels, True, True)
    bases, classes = (np.broadcast_to(own, len(decided)) for own in (found.base, found.label))
    captions = [
        f"How each column moves {found._quantity(classes[at])} from its usual "
        f"{in_words(bases[at])}, "
        f"in the final model ({accuracy})"
        for at in first
    ]
    main = found._main(_ROW_REASONS)
    by_row = RowReasons(
        found.columns, main, np.take_along_axis(found.values, main, 1), captions, places
    )
    basis = "exact" if found.exact else f"sampled, for {counted(len(overall.values), 'row')}"
    return Reasons(found.columns, overall._overall(), found._quantity(), basis, by_row)


def responses_of(model: TableModel, plan: FoldPlan, reasons: Reasons | None) -> list[Response]:
    """Set each of the main columns to several values in the background rows, and predict them."""
    if reasons is None or sparse.issparse(plan.X):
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
