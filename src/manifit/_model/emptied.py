"""The warning that a column which matters has no values in the rows that are being predicted."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from manifit._model.measures import outputs_for
from manifit._model.summaries import Summaries
from manifit._runtime.spelling import by_caller
from manifit._runtime.warning import intercepting, silenced, warn
from manifit._table.frames import workable
from manifit._table.text import MISSING_SPELLINGS, tidy_text

if TYPE_CHECKING:
    from manifit._model.table_model import TableModel

_FEWEST_ROWS = 10  # A few records may all lack a cell by chance.
_EMPTY_SHARE = 0.9
_CHANCE = 1e-4  # that so many cells would be empty, at the training rows' rate
_LEAST_EFFECT = 0.03  # in standard deviations of the predictions
_MOST_COLUMNS = 100  # whose effects are measured; each takes a prediction of the background
_MESSAGE = re.compile(r'column "(.*)" is empty in ', re.DOTALL)


def warn_if_emptied(model: "TableModel", X: Any) -> None:
    """Warn of each column of these aligned rows that matters, was usually filled and is empty."""
    summaries = model.summaries_
    if summaries is None or not isinstance(X, pl.DataFrame) or (rows := X.height) < _FEWEST_ROWS:
        return
    emptied = []
    for place, column in enumerate(X.get_columns()):
        if (empty := _empty_cells(column)) >= _EMPTY_SHARE * rows:
            usual = _usual_share(summaries, place, column.name)
            if usual < 0.5 and usual**empty < _CHANCE:
                emptied.append((column.name, empty, usual))
    if not emptied:
        return
    effects = _effects(model, summaries, [name for name, _, _ in emptied[:_MOST_COLUMNS]])
    for (name, empty, usual), effect in zip(emptied, effects, strict=False):
        if effect >= _LEAST_EFFECT:
            warn(
                f'column "{name}" is empty in {empty:,} of {rows:,} rows, against {usual:.0%} in '
                "training, and the predictions depend on it; fill it in, or see what else has "
                f"changed with {by_caller('check', '`manifit check`')}"
            )


def may_be_emptied(records: Sequence[Mapping[str, Any]], names: Iterable[str]) -> bool:
    """Return whether some records might draw that warning, which the short path does not give."""
    if len(records) < _FEWEST_ROWS:
        return False
    most = (1 - _EMPTY_SHARE) * len(records) + 1
    return any(sum(map(_is_filled, (row.get(name) for row in records))) < most for name in names)


def _is_filled(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.strip().lower() not in MISSING_SPELLINGS
    return cell is not None and not (isinstance(cell, float) and cell != cell)


def not_warning_of(absent: Iterable[str]) -> AbstractContextManager[None]:
    """Drop the warning for columns that are absent, since those have had one already."""
    names = {*absent}
    return intercepting(lambda text, _: bool((found := _MESSAGE.match(text)) and found[1] in names))


def _empty_cells(column: pl.Series) -> int:
    """Count the nulls. Only if the first cell is NaN or blank are such cells sought too."""
    kind = column.dtype
    if kind.is_float() and (first := column[0]) != first:
        return workable(column).fill_nan(None).null_count()
    if kind == pl.String and (first := column[0]) is not None and not first.strip():
        return tidy_text(workable(column)).null_count()
    return column.null_count()


def _usual_share(summaries: Summaries, place: int, name: str) -> float:
    """Return the share of a column's training cells that were empty."""
    counts: Any = summaries.levels.get(name)
    if counts is None:
        counts = summaries.counts[np.searchsorted(summaries.places, place)]
    return float(counts[-1] / np.sum(counts)) if np.sum(counts) else 1.0


def _effects(model: "TableModel", summaries: Summaries, names: Sequence[str]) -> list[float]:
    """Return how far emptying each column moves the predictions for the background rows."""
    rows = model._part("background_", "reasons").rows
    variants = (
        rows.with_columns(workable(rows[name]).clear(len(rows)).alias(name)) for name in names
    )
    with silenced():  # These rows are odd by design.
        outputs = outputs_for(model, pl.concat([rows, *variants]))
    usual, *others = np.split(outputs, len(names) + 1)
    spread = summaries.output_spreads.sum() or np.inf
    return [np.abs(own - usual).sum(axis=1).mean() / spread for own in others]
