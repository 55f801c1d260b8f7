"""The piece of an ONNX graph for boosted trees.

ONNX's own operator for trees would list each node of a symmetric tree, which makes a file several
times larger and slower. Here each distinct split is tested once, in double precision, and a tree's
leaf is put together from the bits of its splits.

The trees read a matrix of *cells*: the numbers, and then the code of each category that has
statistics. A row with unseen levels is first copied, as ``unseen.py`` describes.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from manifit._core.onnx_builder import Tensor, concatenate
from manifit._core.onnx_graph import Classes, Numbers, as_matrix, class_probabilities, write_step
from manifit._runtime.arrays import Array
from manifit._table.encode.base import ColumnEncoder
from manifit._table.encode.categories import CategoryEncoder
from manifit._table.encode.numeric import NumberEncoder
from manifit._table.encode.onnx_columns import Columns
from manifit._table.encode.onnx_graph import as_columns
from manifit._trees.base import BoostedTrees
from manifit._trees.encoder import TreeEncoder
from manifit._trees.estimators import BoostedTreesClassifier, BoostedTreesRegressor
from manifit._trees.features import Binning
from manifit._trees.histograms import BLOCK
from manifit._trees.inputs import FEW_LEVELS, _width
from manifit._trees.unseen import _MOST_COPIES

# These lie beyond every edge. The lowest is also the cell of a level that a category has not seen.
_LOWEST, _HIGHEST = np.finfo(float).min, np.finfo(float).max


class Cells(NamedTuple):
    """The cells, and where each of the binning's columns comes from."""

    matrix: Tensor
    numbers: Array  # the binning's column for each cell that is a number
    # For each later cell, the columns that it gives, and their values at each level and then none.
    categories: Sequence[tuple[Array, Array]] = ()


class EncodedColumns(NamedTuple):
    """A table's columns, and the encoders that the trees are to read them with."""

    columns: Columns
    encoders: Sequence[ColumnEncoder]


class Choices(NamedTuple):
    """The values that stand in for a cell's unseen level, commonest first, and their shares."""

    values: Array
    shares: Array


@write_step.register
def _tree_encoder(encoder: TreeEncoder, X: Any) -> EncodedColumns | Tensor:
    if not encoder.kinds_:
        return as_matrix(X)
    return EncodedColumns(as_columns(X, encoder), encoder._encoders)


@write_step.register
def _regressor(model: BoostedTreesRegressor, X: Any) -> Numbers:
    def predictions(scores: Tensor) -> Tensor:
        values = scores * model._scale + model._mean
        return values.op("Exp") if model._log_link else values

    return Numbers(_mean_answers(model, X, predictions, 1))


@write_step.register
def _classifier(model: BoostedTreesClassifier, X: Any) -> Classes:
    count = len(model.classes_)
    found = _mean_answers(model, X, lambda scores: class_probabilities(scores, count), count)
    return Classes.of_probabilities(found)


def _mean_answers(
    model: BoostedTrees, X: Any, answer: Callable[[Tensor], Tensor], width: int
) -> Tensor:
    """Return each row's ``answer``, which has this width, averaged over any unseen levels."""
    model._check_shapes()
    if model._encoders:
        X = EncodedColumns(as_columns(X, model), model._encoders)
    if isinstance(X, EncodedColumns):
        cells = _table_cells(X, model._binning)
    else:
        matrix = X.numbers(map(NumberEncoder, X.names)) if isinstance(X, Columns) else X
        cells = Cells(matrix, np.arange(len(model._binning.places)))
    graph, choices = cells.matrix.graph, _choices(model._binning, cells)

    def answers(rows: Tensor) -> Tensor:
        sums = graph.by_blocks(rows, lambda own: _sums(model, cells, own), len(model._cuts))
        return answer(sums.astype(float) + model._start)

    if not choices:
        return answers(cells.matrix)
    row_values = len(cells.numbers) + len(cells.categories) + _MOST_COPIES * width
    return graph.by_blocks(
        cells.matrix, lambda rows: _averaged(rows, cells, choices, answers, width), row_values
    )


def _table_cells(table: EncodedColumns, binning: Binning) -> Cells:
    """Return the cells that stand for what ``table_inputs`` gives."""
    columns, encoders = table
    starts = np.cumsum([0, *map(_width, encoders)])
    places = {e.name: np.arange(*starts[at : at + 2]) for at, e in enumerate(encoders)}
    numeric = [e for e in encoders if not isinstance(e, CategoryEncoder)]
    parts = [columns.numbers(numeric)] if numeric else []
    numbers = [places[e.name] for e in numeric]
    coded, categories, tables, start = [], [], iter(binning.level_tables), starts[-1]
    for encoder in (e for e in encoders if isinstance(e, CategoryEncoder)):
        codes, marks = columns.codes(encoder).with_axis(), places[encoder.name]
        if len(encoder.levels) <= FEW_LEVELS:
            parts.append(codes.equals(0).astype(float).replaced(codes < 0, _LOWEST))
            numbers.append(marks)
            continue
        statistics = next(tables)
        coded.append(codes.astype(float).replaced(codes < 0, _LOWEST))
        own = np.r_[marks, start : start + statistics.shape[1]]
        start += statistics.shape[1]
        categories.append((own, np.hstack([np.eye(len(statistics), len(marks)), statistics])))
    sources = np.concatenate([np.empty(0, int), *numbers])
    order = np.r_[np.argsort(sources), len(sources) + np.arange(len(coded))]
    return Cells(concatenate(parts + coded).take(order, axis=1), np.sort(sources), categories)


def _choices(binning: Binning, cells: Cells) -> dict[int, Choices]:
    """Return the choices of each cell whose unseen level is averaged over, by the cell's place."""
    if binning.upper_shares is None:
        return {}
    found = {
        at: Choices(np.array([_LOWEST, _HIGHEST]), np.array([1 - share, share]))
        for at, share in enumerate(binning.upper_shares[cells.numbers])
        if np.isfinite(share)
    }
    pairs = zip(cells.categories, binning.level_tables, strict=True)
    for at, ((_, table), statistics) in enumerate(pairs, len(cells.numbers)):
        has_marks, has_ranks = table.shape != statistics.shape, np.isnan(statistics).any()
        if has_marks or has_ranks:
            totals = statistics[:-1, -1]
            found[at] = Choices(np.arange(len(totals)), totals / totals.sum())
    orders = (np.argsort(-s, kind="stable")[: np.count_nonzero(s)] for _, s in found.values())
    return {
        at: Choices(own.values[order], own.shares[order])
        for (at, own), order in zip(found.items(), orders, strict=True)
    }


def _averaged(
    rows: Tensor,
    cells: Cells,
    choices: dict[int, Choices],
    answers: Callable[[Tensor], Tensor],
    width: int,
) -> Tensor:
    """Return the weighted mean of the answers for each row's copies.

    A copy's number has a digit for each cell that varies among the copies, which picks its level.
    """
    graph, places = rows.graph, np.array([*choices])
    sizes = np.array([len(own.shares) for own in choices.values()])
    is_unseen = ~(rows.take(places, axis=1) > _LOWEST)
    counts, strides = _copy_counts(is_unseen, sizes)
    pairs = (counts > np.arange(_MOST_COPIES)).nonzero()
    owners, numbers = pairs.take(0), pairs.take(1).astype(float).with_axis()
    strides = strides.take(owners)
    digits = (numbers // strides.replaced(strides < 1, _MOST_COPIES) % sizes).astype(np.int64)
    entries = digits + (sizes.cumsum() - sizes)
    values = graph.tensor(np.concatenate([own.values for own in choices.values()]))
    shares = graph.tensor(np.concatenate([own.shares for own in choices.values()]))
    copies = rows.take(owners)
    filled = copies.take(places, axis=1).replaced(is_unseen.take(owners), values.take(entries))
    order = np.arange(len(cells.numbers) + len(cells.categories))
    order[places] = len(order) + np.arange(len(places))
    weights = shares.take(entries).replaced(strides < 1, 1).reduce("Prod", keepdims=True)
    terms = answers(concatenate([copies, filled]).take(order, axis=1)) * weights
    by_row = graph.zeros(rows.row_count(), counts.reduce("Max", axis=0).astype(np.int64), width)
    return by_row.op("ScatterND", pairs.op("Transpose"), terms).reduce("Sum")


def _copy_counts(is_unseen: Tensor, sizes: Array) -> tuple[Tensor, Tensor]:
    """Return each row's number of copies, and the worth of each cell's digit, or 0 if it has none.

    Each round takes a row's first cell that still fits, and so at least doubles its copies.
    """
    graph, waiting = is_unseen.graph, is_unseen & (sizes > 1)
    counts, strides = graph.tensor(1.0), graph.tensor(0.0)
    for _ in range(min(len(sizes), _MOST_COPIES.bit_length() - 1)):
        waiting &= ~(counts * sizes > _MOST_COPIES)
        is_first = waiting & waiting.astype(float).cumsum().equals(1)
        strides += is_first.astype(float) * counts
        counts *= (is_first.astype(float) * (sizes - 1)).reduce("Sum", keepdims=True) + 1
        waiting &= ~is_first
    return counts, strides


def _binned_columns(binning: Binning, cells: Cells, rows: Tensor) -> Tensor:
    """Return a row for each of the binning's columns. A missing value becomes one in its bin."""
    by_cell, count = rows.op("Transpose"), len(cells.numbers)
    parts, places = [by_cell.take(np.arange(count))] if count else [], [cells.numbers]
    for at, (own, table) in enumerate(cells.categories, count):
        codes = by_cell.take(at).op("Max", -1).astype(np.int64)
        parts.append(rows.graph.tensor(table.T).take(codes, axis=1))
        places.append(own)
    values = concatenate(parts, axis=0).take(np.argsort(np.concatenate(places)))
    in_gap_bins = _upper_edges(binning, np.arange(len(binning.places)), binning.gap_bins)
    return values.replaced(values.is_nan(), in_gap_bins[:, None])


def _upper_edges(binning: Binning, columns: Array, bins: Array) -> Array:
    """Return the largest value in these bins. Bin 0, for missing values, has minus infinity."""
    edges = binning.padded_edges()[columns, bins.astype(int) - 1].clip(max=_HIGHEST)
    return np.where(bins > 0, edges, -np.inf)


def _sums(model: BoostedTrees, cells: Cells, rows: Tensor) -> Tensor:
    """Return the sum of the trees for each row of cells, with a column for each output."""
    graph, binning = rows.graph, model._binning
    column_at = np.full(binning.blocks * BLOCK, -1)
    column_at[binning.places[binning.places >= 0]] = np.flatnonzero(binning.places >= 0)
    splits, split_of = np.unique(
        column_at[model._features] * 256 + model._cuts, return_inverse=True
    )
    columns, cuts = np.divmod(splits, 256)
    thresholds = np.where(columns < 0, np.inf, _upper_edges(binning, columns, cuts))
    values = _binned_columns(binning, cells, rows).take(_narrow(columns.clip(0)))
    bits = (values > thresholds[:, None]).astype(np.int32)
    first, *later = _narrow(split_of).reshape(model._cuts.shape).T
    leaves = bits.take(first)
    for level in later:
        leaves = leaves + leaves + bits.take(level)
    sums = (
        graph.tensor(own, np.float32).op("GatherElements", leaves, axis=1).reduce("Sum", axis=0)
        for own in model._values.swapaxes(0, 1)
    )
    return concatenate([own.with_axis() for own in sums])


def _narrow(places: Array) -> Array:
    """Return places in the smallest type that holds them, which keeps the file small."""
    return places.astype(np.min_scalar_type(places.max()))
