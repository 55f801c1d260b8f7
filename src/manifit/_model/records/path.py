"""Choose the short path where it applies, and keep each model's lookups while they hold."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import repeat
from operator import is_
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe

from manifit._core.predictions import Predictions
from manifit._model.decision import Decision
from manifit._model.emptied import may_be_emptied
from manifit._model.parts import column_encoders, nested_steps
from manifit._model.records.cells import NUMBERS, NoShortPathError
from manifit._model.records.estimators import Estimate, estimate_for
from manifit._model.records.reader import Record, RecordReader
from manifit._runtime.arrays import Array

MOST_RECORDS = 100  # With many more, the long path is as quick.
_GROUPED = re.compile(r"[-+]?\d{1,3}\.\d{3}")
_PARTS = ("reading_", "schema_", "encoder_", "estimator_")


class Answers(NamedTuple):
    """The decided predictions of some records. If there are ``exposures``, those are rates."""

    found: Predictions
    exposures: Array | None

    @property
    def predicted(self) -> Array:
        """What ``TableModel.predict`` returns."""
        predicted = self.found.predicted
        return predicted if self.exposures is None else predicted * self.exposures


class Lookups:
    """A model's ``reader`` and ``estimate``, or None for both, and what they were made from."""

    def __init__(self, model: Any) -> None:
        self._parts = [getattr(model, name) for name in _PARTS]
        steps = [*nested_steps(model.encoder_), *nested_steps(model.estimator_)]
        fields = [(step, name) for step in steps for name in getattr(step, "_stored", {}).values()]
        self._owners, self._names = [step for step, _ in fields], [name for _, name in fields]
        self._values = [getattr(step, name, None) for step, name in fields]
        self.reader: RecordReader | None = None
        self.estimate: Estimate | None = None
        encoders = column_encoders(model.encoder_)
        columns = {encoder.name for encoder in encoders}
        if columns and columns == model.schema_.columns.keys() and not model.reading_.normalize:
            with suppress(NoShortPathError):
                reader = RecordReader(encoders, model.reading_.missing)
                self.estimate = estimate_for(model.encoder_, model.estimator_, reader)
                self.reader = reader

    def still_hold(self, model: Any) -> bool:
        """Return whether no part has been replaced, and no step within one fitted again."""
        parts = map(vars(model).get, _PARTS)
        values = map(getattr, self._owners, self._names, repeat(None))
        return all(map(is_, parts, self._parts)) and all(map(is_, values, self._values))


# They are kept beside the models, so that no file, pickle, clone or copy takes them along. Threads
# that come first at the same time each make their own, and any of those serves.
_lookups: WeakKeyDictionary[Any, Lookups] = WeakKeyDictionary()


def short_answers(
    model: Any, X: Any, exposure: Any = None, decision: Decision | None = None
) -> Answers | None:
    """Return a ``TableModel``'s answers, or None if X must take the long path.

    It warns only if it answers. A ``decision`` takes the place of the model's own.
    """
    records = _records_in(X)
    if not (records or _is_one_row(X)) or not hasattr(model, "decision_"):
        return None
    if (decision := decision or model.decision_) and not decision.takes_likeliest:
        return None
    if (lookups := _lookups.get(model)) is None or not lookups.still_hold(model):
        lookups = _lookups[model] = Lookups(model)
    if (reader := lookups.reader) is None or lookups.estimate is None:
        return None
    if len(records) > 1 and may_be_emptied(records, model.schema_.columns):
        return None
    try:
        records = records or [reader.record_in(X)]
        if model.reading_.decimal == "," and any(map(_has_grouped_number, records)):
            return None
        records = reader.prepared(records)
        exposures = _exposures(records, model.exposure_, exposure, reader)
        rows, levels = reader.rows(records)
        found = lookups.estimate(rows)
    except (NoShortPathError, KeyError, OverflowError):  # A key is absent, or an integer is huge.
        return None
    reader.warn_of_unseen(levels)
    return Answers(model._decided(found, decision), exposures)


def _records_in(X: Any) -> Sequence[Record]:
    """Return the records, if X is one or is a short list of them."""
    if type(X) is dict:
        return [X]
    is_short = type(X) in (list, tuple) and len(X) <= MOST_RECORDS
    return X if is_short and all(type(row) is dict for row in X) else []


def _has_grouped_number(record: Record) -> bool:
    """Return whether some text, such as "1.550", is another number under a decimal comma."""
    return any(type(cell) is str and _GROUPED.fullmatch(cell.strip()) for cell in record.values())


def _is_one_row(X: Any) -> bool:
    return (isinstance(X, pl.DataFrame) or is_pandas_dataframe(X)) and len(X) == 1


def _exposures(
    records: Sequence[Record], column: str | None, given: Any, reader: RecordReader
) -> Array | None:
    if column is None and given is None:
        return None
    if column is None:
        raise NoShortPathError
    cells = [
        reader.unless_missing(record[column]) if given is None else given for record in records
    ]
    if not all(type(cell) in NUMBERS and 0 <= cell < np.inf for cell in cells):
        raise NoShortPathError
    return np.array(cells, float)
