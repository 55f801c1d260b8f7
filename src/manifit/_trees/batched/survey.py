"""The first pass over the batches, which checks them, sums their targets and draws a sample."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from manifit._core.candidate import FEWEST_SHARING
from manifit._core.labels import check_labels
from manifit._core.sources import row_count
from manifit._core.targets import without_offset
from manifit._core.validation import (
    as_matrix,
    check_one_target,
    check_seed,
    counting_from,
    require_finite,
    require_in_range,
    require_length,
    require_rows,
    require_weight,
    weight_vector,
)
from manifit._losses.base import Loss
from manifit._rows.partitions import Runner
from manifit._rows.rows import stacked
from manifit._runtime.arrays import Array
from manifit._runtime.draws import new_key
from manifit._runtime.errors import CellError, InputError
from manifit._runtime.progress import listener
from manifit._runtime.warning import silenced
from manifit._table.encode.base import ColumnEncoder
from manifit._table.frames import as_frame, is_frame
from manifit._table.stacking import copied_rows, joined_frames
from manifit._trees.batched.batches import Batch
from manifit._trees.batched.sources import opened
from manifit._trees.inputs import table_inputs

_SAMPLE_ROWS, _SAMPLE_VALUES, _LEAST_SAMPLE_ROWS = 100_000, 8_000_000, 2000


class Checked(NamedTuple):
    """The checked rows of a batch that have any weight, with no offset left in their targets."""

    X: Any  # a Polars frame, or a matrix
    y: Array
    weight: Array
    validates: Array
    numbers: Array  # of the rows, among all the rows

    @contextmanager
    def numbering(self) -> Iterator[None]:
        """Make an error in a cell of these rows name its row among all the rows."""
        try:
            yield
        except CellError as error:
            raise CellError(error.column, int(self.numbers[error.row]), error.fault) from None

    def at(self, rows: Array) -> "Checked":
        """Return a copy of some of the rows, which does not keep the others in memory."""
        X = copied_rows(self.X, rows) if isinstance(self.X, pl.DataFrame) else self.X[rows]
        return Checked(X, *(values[rows] for values in self[1:]))


class Reader(NamedTuple):
    """Reads and checks a batch. ``loss`` is None for classes."""

    read: Callable[..., Batch]
    loss: Loss | None

    def checked(self, part: Sequence[Any]) -> Checked | None:
        """Return a batch's rows, or None if it has none with any weight."""
        X, y, weight, offset, validates = self.read(*part)
        if not (rows := row_count(X)):
            return None
        if is_frame(X):
            X = as_frame(X)
        else:
            require_finite(X := as_matrix(X), "X", allow_missing=True)
        weight = weight_vector(weight, rows)
        if self.loss is None:
            y = _labels(y, rows)
        else:
            require_in_range(self.loss, y := check_one_target(y, rows, "the fit"))
            y, weight = without_offset(self.loss, y, weight, offset)
        marks = np.zeros(rows, bool) if validates is None else np.asarray(validates, bool)
        require_length(marks, rows, "validates")
        found = Checked(X, y, weight, marks, np.arange(rows))
        if not weight.any():
            return None
        return found if weight.all() else found.at(np.flatnonzero(weight))


def _labels(y: Any, rows: int) -> Array:
    """Return checked labels. Whole numbers and text need no search, which is slow on many rows."""
    if (values := np.asarray(y)).shape == (rows,) and not isinstance(y, list | tuple):
        if values.dtype.kind in "biuU":
            return values
        if values.dtype == object and {*map(type, values.tolist())} == {str}:
            return values.astype(str)
    labels, codes = check_labels(y, rows, "the fit")
    return labels[codes]


def _visit(job: tuple[Any, ...], first_row: int, *part: Any) -> Any:
    reader, function, args = job
    with counting_from(first_row), silenced():
        if (rows := reader.checked(part)) is None:
            return None
        rows = rows._replace(numbers=rows.numbers + first_row)
        with rows.numbering():
            return function(rows, *args)


class Totals(NamedTuple):
    """What the survey finds in one batch."""

    rows: int
    validating: int  # rows
    sample: Checked
    # A few points that stand for all the targets, with their weights. They are each class and its
    # number of rows; or the extreme rows and their numbers, and last the mean of the others.
    y: Array
    weight: Array
    numbers: Array


def _sample_size(columns: int) -> int:
    return min(_SAMPLE_ROWS, max(_SAMPLE_VALUES // max(columns, 1), _LEAST_SAMPLE_ROWS))


def _totals(rows: Checked, all_rows: int, is_class: bool, key: int) -> Totals:
    draws = np.random.default_rng([key, rows.numbers[0]]).random(len(rows.y))
    sample = rows.at(np.flatnonzero(draws * all_rows < _sample_size(rows.X.shape[1])))
    if is_class:
        codes = np.searchsorted(labels := np.unique(rows.y), rows.y)
        points = labels, np.bincount(codes, rows.weight), np.bincount(codes)
    else:
        points = _extremes_and_mean(rows)
    return Totals(len(rows.y), int(rows.validates.sum()), sample, *points)


def _extremes_and_mean(rows: Checked) -> tuple[Array, Array, Array]:
    """Return the rows that may prove to be wild, and one point, numbered -1, for all the others."""
    y, weight, count = rows.y, rows.weight, FEWEST_SHARING
    if len(y) <= 2 * count:
        return y.copy(), weight.copy(), rows.numbers
    distances = (y / 2 - np.median(y) / 2) * (weight / np.median(weight)).clip(0, 1)
    order = np.argpartition(distances, [count, -count])
    ends, others = np.r_[order[:count], order[-count:]], order[count:-count]
    total = weight[others].sum()
    mean = y[others] @ (weight[others] / total)
    return np.r_[y[ends], mean], np.r_[weight[ends], total], np.r_[rows.numbers[ends], -1]


@dataclass
class Survey:
    """The batches that have rows, with what the first pass found, and the means to make another."""

    runner: Runner
    reader: Reader
    parts: list[tuple[Any, ...]]  # Each starts with the number of its first row.
    encoders: Sequence[ColumnEncoder]  # that came with the batches
    lengths: Sequence[int] = ()
    validating: int = 0  # rows

    def each(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """Return a handle on ``function(checked_rows, *args)`` for each batch."""
        job = self.runner.share((self.reader, function, args))
        return [self.runner.defer(_visit, job, *part) for part in self.parts]

    def take(self, rows: int, key: int) -> None:
        """Make the first pass, with a sample that suits so many rows."""
        found = self.runner.run(self.each(_totals, rows, self.reader.loss is None, key))
        self.parts = [part for part, own in zip(self.parts, found, strict=True) if own]
        totals = [own for own in found if own]
        require_weight(len(totals))
        self.lengths = [own.rows for own in totals]
        self.validating = sum(own.validating for own in totals)
        if self.validating == self.rows:
            raise InputError("every row is marked to validate, so none is left to train")
        Xs, *others = zip(*(own.sample for own in totals), strict=True)
        X = joined_frames(Xs) if isinstance(Xs[0], pl.DataFrame) else stacked(Xs)
        self.sample = Checked(X, *map(np.concatenate, others))
        self.points = [*map(np.concatenate, zip(*(own[3:] for own in totals), strict=True))]

    @property
    def rows(self) -> int:
        """The number of rows that have any weight."""
        return sum(self.lengths)

    @property
    def is_whole(self) -> bool:
        """Whether the rows are so few that the sample has them all."""
        return len(self.sample.y) == self.rows

    def features(self) -> Any:
        """Return the sample's X as a fit in memory would take it."""
        if not self.encoders:
            return self.sample.X
        # The encoders have seen only some rows, so new levels are no surprise.
        with silenced(), self.sample.numbering():
            inputs = table_inputs(self.sample.X.to_dict(), self.encoders)
        # A third level is minus infinity, which must not get an edge of its own.
        return inputs._replace(numbers=np.where(inputs.numbers == -np.inf, 0, inputs.numbers))

    def whole(self) -> tuple[Any, Array, Array, list[Array] | None]:
        """Return the sample's X, y and weights, and any rows that are to be held out."""
        held_out = [np.flatnonzero(self.sample.validates)] if self.validating else None
        return self.features(), self.sample.y, self.sample.weight, held_out


@contextmanager
def surveyed(model: Any, X: Any, given: dict[str, Any], loss: Loss | None) -> Iterator[Survey]:
    """Yield the survey of X and of the values ``given`` for its rows."""
    key = new_key(check_seed(model.random_state))
    with opened(model, X, given) as (runner, batches):
        listener().progress("reading the rows")
        *starts, most = [0, *accumulate(batches.lengths or ())]
        require_rows(most)
        parts = [(start, *part) for start, part in zip(starts, batches.parts, strict=True)]
        survey = Survey(runner, Reader(batches.read, loss), parts, batches.encoders)
        survey.take(most, key)
        is_small = survey.rows <= _sample_size(survey.sample.X.shape[1])
        if not survey.is_whole and (is_small or survey.rows < most / 2):
            survey.take(survey.rows, key)  # Too many rows were left out for that sample to do.
        yield survey
