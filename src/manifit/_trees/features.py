"""From a table or a matrix to the bins that trees split on.

A number, a truth value, each part of a date and each element of a vector is one feature, and keeps
its missing values. A category of two levels is one feature. One of more has its target statistics
and, if its levels are few, a feature for each too. The features are sorted by their number of bins,
since eight share each histogram.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from manifit._core.stored import stored
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array, Matrix, read_only
from manifit._runtime.memory import require_memory
from manifit._runtime.simd import aligned_zeros
from manifit._runtime.threads import parallel_spans, spans
from manifit._table.encode.base import ColumnEncoder
from manifit._trees.binning import bin_columns, edges_for
from manifit._trees.categories import level_table, ordered_features
from manifit._trees.forest import TILE
from manifit._trees.histograms import BLOCK

_SAMPLE_ROWS, _SAMPLE_VALUES = 50_000, 8_000_000  # at most, for choosing the edges
# Finer bins would let a tree tell rows apart by their place in the order. Ranks get twice as many.
_STATISTIC_BINS = 32
_BINNED_VALUES = 1 << 19  # in one task


class Inputs(NamedTuple):
    """Some rows' numbers, NaN if missing, and their codes in each category of many levels.

    An unseen level is the last code, or in a category of two levels it is minus infinity.
    """

    numbers: Matrix
    codes: Sequence[Array]
    encoders: Sequence[ColumnEncoder] = ()  # that gave them, if they come from a table

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows, and that of the values in each."""
        return self.numbers.shape[0], self.numbers.shape[1] + len(self.codes)

    def at(self, rows: Array) -> "Inputs":
        """Return some of the rows."""
        return self._replace(numbers=self.numbers[rows], codes=[own[rows] for own in self.codes])


@dataclass(frozen=True)
class Binning:
    """The columns are the numbers, and then each category's statistics."""

    level_tables: list[Array]  # for each category
    edges: Array  # of all the columns, one after another
    edge_counts: Array
    gap_bins: Array
    places: Array  # each column's place among the features, or -1 if it is constant
    # For each number with two values and none missing, the share of the greater; otherwise NaN.
    # With None, unseen levels are binned like any other value.
    upper_shares: Array | None

    _stored = stored("level_tables", "edges", "edge_counts", "gap_bins", "places", "upper_shares")

    @classmethod
    def fit(
        cls,
        inputs: Inputs,
        levels: Sequence[int],
        targets: Array,
        weight: Array,
        most_bins: int,
        rng: np.random.Generator,
    ) -> "Binning":
        """Choose the edges from a sample. ``targets`` has the columns that categories average."""
        rows, columns = inputs.numbers.shape
        require_memory((rows + 2100) * columns, f"binning {rows:,} rows of {columns:,} columns")
        count = min(_SAMPLE_ROWS, max(_SAMPLE_VALUES // max(columns, 1), 2000))
        sample = np.sort(rng.choice(rows, count, replace=False)) if rows > count else slice(None)
        tables = [
            level_table(codes, count, targets, weight)
            for codes, count in zip(inputs.codes, levels, strict=True)
        ]
        statistics = (
            ordered_features(codes, table, targets, weight, rng.permutation(rows))[sample]
            for codes, table in zip(inputs.codes, tables, strict=True)
        )
        picked = inputs.numbers[sample], weight[sample]
        return cls.of_sample(*picked, tables, statistics, targets.shape[1], most_bins, rng)

    @classmethod
    def of_sample(
        cls,
        picked: Matrix,
        weight: Array,
        tables: list[Array],
        statistics: Iterable[Array],
        n_means: int,
        most_bins: int,
        rng: np.random.Generator,
    ) -> "Binning":
        """Choose the edges for a sample's numbers, and for its ``statistics`` in each category."""
        columns = picked.shape[1]
        shares, parts = np.full(columns, np.nan), weight / weight.sum()

        def some_edges(first: int, last: int) -> list[tuple[Array, int]]:
            by_column = np.ascontiguousarray(dense(picked[:, first:last]).T)
            own = [edges_for(values, most_bins) for values in by_column]
            for j, (edges, gap_bin) in enumerate(own):
                if len(edges) == 1 and gap_bin:
                    shares[first + j] = min(parts[by_column[j] > edges].sum(), 1)
            return own

        found = [edges for part in parallel_spans(some_edges, columns, 32) for edges in part]
        for ordered in statistics:
            for at, values in enumerate(ordered.T):
                bins = _STATISTIC_BINS * (1 if at < n_means else 2)
                found.append(edges_for(values, min(most_bins, bins)))
        counts, gap_bins = np.array([(len(edges), gap) for edges, gap in found], np.int64).T
        varies = (counts > 0) | (gap_bins == 0)
        places = np.full(len(found), -1)
        shuffled = rng.permutation(np.flatnonzero(varies))
        places[shuffled[np.argsort(-counts[shuffled], kind="stable")]] = np.arange(len(shuffled))
        edges = np.concatenate([edges for edges, _ in found])
        return cls(tables, edges, counts.copy(), gap_bins.copy(), places, shares)

    @property
    def blocks(self) -> int:
        """The number of blocks that the features fill. There is at least one."""
        return max(int(self.places.max()), 0) // BLOCK + 1

    def lanes(self, directions: Array) -> tuple[Array, Array]:
        """Return each feature's number of cuts, and its direction, given those of the numbers."""
        directions = np.pad(directions, (0, len(self.places) - len(directions)))
        return self._by_lane(self.edge_counts + 1), self._by_lane(directions)

    def _by_lane(self, values: Array) -> Array:
        """Arrange a value for each column by the blocks and lanes of the features."""
        arranged = np.zeros(self.blocks * BLOCK, np.float32)
        arranged[self.places[self.places >= 0]] = values[self.places >= 0]
        return arranged.reshape(-1, BLOCK)

    def padded_edges(self) -> Array:
        """Return a row of 256 edges for each column, as ``bin_columns`` takes them."""
        padded = np.full((len(self.places), 256), np.inf)
        padded[np.arange(256) < self.edge_counts[:, None]] = self.edges
        return padded

    def parts(self, inputs: Inputs) -> Iterator[slice]:
        """Yield the columns that the numbers take, and then those of each category."""
        start = 0
        for width in (inputs.numbers.shape[1], *(table.shape[1] for table in self.level_tables)):
            yield slice(start, start + width)
            start += width

    def write_words(self, X: Matrix, columns: slice, edges: Array, words: Array) -> None:
        """Bin some columns of the training rows into ``words[block, row]``."""
        places, out = self.places[columns], words.view(np.uint8).reshape(-1)
        starts = np.where(places < 0, -1, places // BLOCK * words.shape[1] * BLOCK + places % BLOCK)
        rule = edges[columns], read_only(self.gap_bins[columns]), starts, BLOCK

        def some_rows(first: int, last: int) -> None:
            bin_columns(read_only(dense(X[first:last])), *rule, out[first * BLOCK :])

        parallel_spans(some_rows, X.shape[0], _BINNED_VALUES // max(X.shape[1], 1) + 1)

    def bins(self, inputs: Inputs) -> Array:
        """Return a row of bins for each of the rows."""
        edges, parts = self.padded_edges(), spans(inputs.numbers.shape[0], TILE)
        return np.hstack([self.tile_of(inputs, slice(a, b), edges, b - a) for a, b in parts]).T

    def level_bins(self, inputs: Inputs, edges: Array) -> list[Array]:
        """Return ``bins[statistic, level]`` for each category, which repays many rows."""
        tables = zip(self.level_tables, [*self.parts(inputs)][1:], strict=True)
        return [self._binned(table, columns, edges) for table, columns in tables]

    def tile_of(
        self,
        inputs: Inputs,
        rows: slice,
        edges: Array,
        width: int,
        level_bins: Sequence[Array] = (),
    ) -> Array:
        """Return ``bins[feature, row]`` for a few new rows, padded to ``width`` rows."""
        # The constant columns, whose place is -1, go to a spare row.
        bins = aligned_zeros((self.blocks * BLOCK + 1, width), np.uint8)
        of_numbers, *of_categories = self.parts(inputs)
        numbers = dense(inputs.numbers[rows])
        self._write(numbers, of_numbers, edges, self.places[of_numbers], bins)
        for at, (codes, own) in enumerate(zip(inputs.codes, of_categories, strict=True)):
            if level_bins:
                bins[self.places[own], : len(numbers)] = level_bins[at].take(codes[rows], axis=1)
            else:
                self._write(self.level_tables[at][codes[rows]], own, edges, self.places[own], bins)
        return bins[:-1]

    def _binned(self, X: Array, columns: slice, edges: Array) -> Array:
        bins = np.empty(X.shape[::-1], np.uint8)
        self._write(X, columns, edges, np.arange(len(bins)), bins)
        return bins

    def _write(self, X: Array, columns: slice, edges: Array, places: Array, out: Array) -> None:
        """Write the bins of these columns to ``out[place, row]``, unless their place is -1."""
        gap_bins = read_only(self.gap_bins[columns])
        assert len(gap_bins) == X.shape[1]
        starts = np.where(places < 0, -1, places * out.shape[1])
        bin_columns(read_only(X), edges[columns], gap_bins, starts, 1, out.reshape(-1))
