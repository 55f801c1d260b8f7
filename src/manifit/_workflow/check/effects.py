"""How far each column's shift moves the predictions.

The shift is undone, in that column alone, by moving as few rows as it takes: a number goes to the
bin that its rank would have had in training, and a level's excess rows go to the levels that lack
some. A moved row takes a cell from a background row in its new bin. The *effect* is the mean change
in the predictions, in standard deviations of the held-out ones.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from manifit._model.measures import categories_of, fractional, moments_of, outputs_for
from manifit._model.summaries import Summaries
from manifit._model.table_model import TableModel
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array
from manifit._table import columns, kinds
from manifit._table.frames import frame_of, workable
from manifit._table.text import as_text
from manifit._workflow.check.shifts import Bins, Shift

Generator = np.random.Generator
_MOVED_ROWS = 150  # that are predicted again, for each column
_FEWEST_COLUMNS, _MOST_COLUMNS, _MOST_VALUES = 30, 300, 30_000_000  # in all those rows
_BLOCK_VALUES = 5_000_000


class _Move(NamedTuple):
    """Some of the ``share`` of the rows that move, and their new ``cells``."""

    place: int
    share: float
    rows: Array
    cells: Any


def effects_of(model: TableModel, summaries: Summaries, X: Any, shifts: Sequence[Shift]) -> Array:
    """Return each shift's effect. Of very many, the least certain are left as NaN."""
    rng, background = np.random.default_rng(0), model._part("background_", "reasons").rows
    X, background = _in_one_form(model, X), _in_one_form(model, background)
    width = X.nnz / X.shape[0] if sparse.issparse(X) else X.shape[1]
    each = _MOVED_ROWS * max(width, 1)
    most = int(np.clip(_MOST_VALUES / each, _FEWEST_COLUMNS, _MOST_COLUMNS))
    order = np.lexsort([[-own.size for own in shifts], [own.p_value for own in shifts]])[:most]
    effects, step = np.full(len(shifts), np.nan), max(int(_BLOCK_VALUES / each), 1)
    for start in range(0, len(order), step):
        block = order[start : start + step]
        moves = [_move(model, shifts[at], X, background, rng) for at in block]
        effects[block] = _changes(model, X, moves) / (summaries.output_spreads.sum() or np.inf)
    return effects


def with_training_times(model: TableModel, X: Any, shifts: Sequence[Shift]) -> Any:
    """Return the rows with times like the training rows', or None if they have no times."""
    if not (places := {own.bins.place for own in shifts if own.bins.goes_forward}):
        return None
    background = model._part("background_", "reasons").rows
    donors = background[np.random.default_rng(0).integers(len(background), size=len(X))]
    return frame_of([(donors if at in places else X).to_series(at) for at in range(X.width)])


def _changes(model: TableModel, X: Any, moves: Sequence[_Move]) -> Array:
    """Return the mean change in the outputs of all the rows, for each move."""
    rows = np.concatenate([own.rows for own in moves])
    if not len(rows):
        return np.zeros(len(moves))
    distinct, inverse = np.unique(rows, return_inverse=True)
    moved = [_with_cells(X[own.rows], own.place, own.cells) for own in moves if len(own.rows)]
    stack: Any = pl.concat if isinstance(X, pl.DataFrame) else np.vstack
    joined = sparse.vstack(moved, format="csr") if sparse.issparse(X) else stack(moved)
    changes = np.abs(outputs_for(model, joined) - outputs_for(model, X[distinct])[inverse])
    sizes = np.array([len(own.rows) for own in moves])
    totals = np.bincount(np.arange(len(moves)).repeat(sizes), changes.sum(axis=1), len(moves))
    return totals / sizes.clip(1) * [own.share for own in moves]


def _move(model: TableModel, shift: Shift, X: Any, background: Any, rng: Generator) -> _Move:
    bins = shift.bins
    own = bins.values(model, X)[0] if bins.kind == kinds.NUMBER else shift.codes
    wanted = _undone(shift, own, rng)
    # A fraction among counts has to change, even within its bin.
    moving = np.flatnonzero((wanted != shift.codes) | (bins.is_whole & fractional(own)))
    rows = rng.permutation(moving)[:_MOVED_ROWS]
    wanted, missing = wanted[rows], len(bins.counts) - 1
    values = bins.values(model, background)
    distances = np.abs(wanted[:, None] - (codes := bins.codes(values))).astype(float)
    distances = distances.clip(0, 1) if bins.edges is None else distances
    distances[:, codes == missing] = missing
    donors = (distances + rng.random(distances.shape) / 2).argmin(axis=1)
    if bins.kind == kinds.NUMBER:
        cells: Any = _within_bins(bins, values[0][donors], wanted)
    else:
        cells = workable(background.to_series(bins.place)).extend_constant(None, 1)
        cells = cells[np.where(wanted == missing, len(background), donors)]
    return _Move(bins.place, len(moving) / len(shift.codes), rows, cells)


def _within_bins(bins: Bins, values: Array, wanted: Array) -> Array:
    """Bring numbers into their bins, since no background row may lie in a narrow one."""
    edges = np.concatenate([[-np.inf], np.asarray(bins.edges), [np.inf, np.nan]])
    return values.clip(edges[wanted], edges[wanted + 1])


def _undone(shift: Shift, values: Array, rng: Generator) -> Array:
    """Return a bin for each row, so that the bins have the training rows' shares.

    Ordered bins keep the order of the rows' ``values``.
    """
    codes, before = shift.codes, shift.before
    if shift.bins.edges is None:
        return _with_shares(codes, shift.now, before, rng)
    is_missing = codes == len(before) - 1
    now, usual = (np.array([1 - own[-1], own[-1]]) for own in (shift.now, before))
    stays_known = _with_shares(is_missing.astype(int), now, usual, rng) == 0
    ranks, known = rng.random(len(codes)), np.flatnonzero(~is_missing)
    order = known[np.lexsort([ranks[known], values[known]])]
    ranks[order] = (np.arange(len(known)) + 0.5) / max(len(known), 1)
    wanted = np.searchsorted(np.cumsum(before[:-2]), ranks * usual[0])
    return np.where(stays_known, wanted, len(before) - 1)


def _with_shares(codes: Array, now: Array, before: Array, rng: Generator) -> Array:
    """Move each code's excess rows, at random, to the codes that have too few."""
    lacking = (before - now).clip(0)
    if not lacking.any():
        return codes
    moves = rng.random(len(codes)) * now[codes] > before[codes]
    return np.where(moves, rng.choice(len(now), len(codes), p=lacking / lacking.sum()), codes)


def _with_cells(X: Any, place: int, cells: Any) -> Any:
    """Return a copy of some rows, with other cells in one column."""
    if isinstance(X, pl.DataFrame):
        cells = pl.Series(X.columns[place], cells, nan_to_null=True)
        return X.clone().replace_column(place, cells)
    if sparse.issparse(X):
        change, count = cells - np.ravel(dense(X[:, [place]])), X.shape[0]
        return X + sparse.csr_array((change, (np.arange(count), np.full(count, place))), X.shape)
    X = X.astype(np.result_type(X.dtype, np.float32))
    X[:, place] = cells
    return X


def _in_one_form(model: TableModel, X: Any) -> Any:
    """Give each kind of column one type, so that new cells and background cells can be mixed."""
    if not isinstance(X, pl.DataFrame):
        return X
    categories, found = categories_of(model), []
    for column in X.get_columns():
        kind = model.schema_.kinds[column.name]
        if kind == kinds.NUMBER:
            cells = columns.numbers(column)
        elif kind == kinds.BOOLEAN:
            cells = columns.truths(column).cast(pl.Boolean)
        elif kind == kinds.DATE:
            cells = moments_of(model, column)
        elif kind == kinds.VECTOR:
            cells = pl.Series(columns.vectors(column).astype(float)).arr.to_list()
        else:
            cells = as_text(columns.flat(column))
            if (category := categories.get(column.name)) and column.dtype != pl.String:
                spelt = pl.Series(category.spellings)[category.codes(column)]  # 7.0 is the code 7.
                cells = spelt.zip_with(category.knows(column), cells)
        found.append(cells.alias(column.name))
    return frame_of(found)
