"""Boosted trees for a few rows. The long path is quick across rows, and this across trees."""

from typing import Any

import numpy as np

from manifit._model.records.cells import NoShortPathError
from manifit._model.records.reader import RecordReader
from manifit._runtime.arrays import Array, read_only
from manifit._runtime.jit import kernel
from manifit._table.encode.by_column import scaled_encoders
from manifit._table.encode.categories import CategoryEncoder
from manifit._trees.encoder import TreeEncoder
from manifit._trees.features import Inputs
from manifit._trees.inputs import FEW_LEVELS, column_sources
from manifit._trees.unseen import mean_scores, unseen_levels


class TreeScores:
    """Gives the sum of the trees, with a column for each output, from the reader's rows."""

    def __init__(self, encoder: TreeEncoder, trees: Any, reader: RecordReader) -> None:
        trees._check_shapes()
        reader.keep_within(encoder._ranges, reader.places_of(*scaled_encoders(encoder._encoders)))
        self._trees, binning = trees, trees._binning
        sources, by_level = _columns(encoder, binning.level_tables, reader)
        # The kernel would read past arrays that do not fit, as a damaged file's may not.
        has_edges = binning.edge_counts.min() >= 0 and binning.edge_counts.sum() == len(
            binning.edges
        )
        if not has_edges or len(sources) != len(binning.places):
            raise NoShortPathError
        counts = np.array([len(own) for own in by_level])
        ends = counts.cumsum(), binning.edge_counts.cumsum()
        spans = [sources, ends[0] - counts, ends[0], ends[1] - binning.edge_counts, ends[1]]
        columns = np.column_stack([*spans, binning.gap_bins, binning.places]).astype(np.int64)
        self._binning = columns, np.concatenate([*by_level, []]), np.array(binning.edges, float)
        self._width = int(max(binning.places.max(), trees._features.max())) + 1
        features, cuts = trees._features.T.astype(np.uint32), trees._cuts.T
        self._forest = tuple(map(read_only, (features, cuts, trees._values)))

        of_numbers = by_level[: len(column_sources(encoder._encoders))]
        nothing_known = Inputs(
            np.array([[values[-1] if len(values) else np.nan for values in of_numbers]]),
            [np.array([len(table) - 1]) for table in binning.level_tables],
            encoder._encoders,
        )
        source_at = dict(zip(binning.places.tolist(), sources, strict=True))
        # A NaN in one of these columns stands for the mean over the levels that it may have.
        self._levels = [own for own in unseen_levels(binning, nothing_known)[0] if len(own.places)]
        self._level_sources = np.array([source_at[own.places[0]] for own in self._levels], int)

    def __call__(self, rows: Array) -> Array:
        bins = np.zeros((len(rows), self._width), np.uint8)
        has_nan = bin_rows(rows, *self._binning, bins)
        if not has_nan or not (unseen := np.isnan(rows[:, self._level_sources])).any():
            return self._sums(bins)
        marked, trees = np.flatnonzero(unseen.any(axis=0)), self._trees
        levels, is_class = [self._levels[at] for at in marked], hasattr(trees, "classes_")
        return mean_scores(self._sums, bins, levels, unseen[:, marked], is_class, trees._log_link)

    def _sums(self, bins: Array) -> Array:
        sums = np.empty((len(bins), len(self._trees._start)))
        sum_trees(bins, *self._forest, sums)
        return sums + self._trees._start


def _columns(
    encoder: TreeEncoder, level_tables: list[Array], reader: RecordReader
) -> tuple[list[int], list[Array]]:
    """Return each binned column's source in a row, and for a category its value at each level.

    They come in the order of ``Binning``. The last of the values is for an unseen level.
    """
    numbers: list[tuple[int, Array]] = []
    statistics: list[tuple[int, Array]] = []
    tables = iter(level_tables)
    for own in encoder._encoders:
        places = reader.places_of(own)
        if not isinstance(own, CategoryEncoder):
            numbers += [(place, np.empty(0)) for place in places]
            continue
        marks = np.eye(len(column_sources([own])), len(own.levels) + 1)
        if len(own.levels) > FEW_LEVELS:
            if len(table := next(tables, np.empty((0, 0)))) != len(own.levels) + 1:
                raise NoShortPathError
            statistics += [(places[0], values) for values in table.T]
        else:
            marks[:, -1] = -np.inf
        numbers += [(places[0], values) for values in marks]
    columns = numbers + statistics
    return [source for source, _ in columns], [values for _, values in columns]


@kernel(strict=True)
def bin_rows(rows: Array, columns: Array, by_level: Array, edges: Array, bins: Array) -> bool:
    """Write ``bins[row, feature]``, and return whether any value or code was NaN.

    A column has its source, its span of ``by_level``, its span of ``edges``, the bin of a missing
    value, and its place among the features.
    """
    has_nan = False
    for i in range(len(rows)):
        for j in range(len(columns)):
            x, first_level, end_of_levels = rows[i, columns[j, 0]], columns[j, 1], columns[j, 2]
            has_nan |= x != x
            if first_level < end_of_levels:
                x = by_level[first_level + int(x) if x == x else end_of_levels - 1]
            low, high = columns[j, 3], columns[j, 4]
            while low < high:
                middle = (low + high) >> 1
                low, high = (middle + 1, high) if edges[middle] < x else (low, middle)
            if columns[j, 6] >= 0:
                bins[i, columns[j, 6]] = 1 + low - columns[j, 3] if x == x else columns[j, 5]
    return has_nan


@kernel(strict=True, allocates=True)
def sum_trees(bins: Array, features: Array, cuts: Array, values: Array, sums: Array) -> None:
    """Write ``sums[row, output]``, given ``features[level, tree]`` and ``cuts[level, tree]``.

    The leaves are added in order and in float32, as the long path adds them.
    """
    count = np.uint64(features.shape[1])
    found, leaves = np.empty(features.shape[1], np.uint8), np.empty(features.shape[1], np.uint8)
    for i in range(len(bins)):
        row = bins[i]
        leaves[:] = 0
        for level in range(len(features)):
            own_features, own_cuts = features[level], cuts[level]
            for tree in range(count):
                found[tree] = row[own_features[tree]]
            for tree in range(count):
                leaves[tree] += leaves[tree] + (found[tree] > own_cuts[tree])
        for output in range(np.uint64(values.shape[1])):
            total = np.float32(0)
            for tree in range(count):
                total += values[tree, output, leaves[tree]]
            sums[i, output] = total
