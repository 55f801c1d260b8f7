"""The job of ``manifit label``: fill in the empty cells of a label column, and check the rest."""

from typing import NamedTuple

import numpy as np
import polars as pl

from manifit._core.candidate import CLASSIFICATION
from manifit._manifold.label_spreading import LabelSpreading
from manifit._runtime.arrays import Array
from manifit._runtime.errors import counted
from manifit._runtime.progress import Progress, silent
from manifit._selection.target import read_target, target_column
from manifit._table.table import Table, place_of
from manifit._workflow.points import PointSettings, points_of

_SUSPECT = 0.8  # The notes count the labels whose suspicion is higher.
_LISTED = 5  # how many of those labels the notes point to


class Labelling(NamedTuple):
    """The row that each cell of the label column copies, the columns to add, and notes."""

    copies: dict[str, Array]
    results: dict[str, pl.Series]
    notes: list[str]


def label_table(
    table: Table,
    target_name: str | None,
    settings: PointSettings,
    neighbors: int | None = None,
    progress: Progress = silent,
) -> Labelling:
    """Spread the labels in the column ``target_name``. A given label is never changed."""
    column = target_column(table, target_name)
    target = read_target(column, CLASSIFICATION)
    classes, first, given = np.unique(target.values, return_index=True, return_inverse=True)
    codes = np.full(len(table), -1)
    codes[target.rows] = given
    without_target = settings._replace(ignore=[column.name, *settings.ignore])
    X, _, notes = points_of(table, without_target, progress)
    progress("spreading the labels", 0, None)
    model = LabelSpreading(
        n_neighbors=neighbors, metric=settings.distance, random_state=settings.seed
    )
    model.fit(X, codes)
    progress("checking the labels", 0, None)
    suspicion, fill = model.suspicion(), (codes < 0) & ~model.unknown_
    # A filled cell copies a given one of its class, so it is spelt as the file spells it.
    copies = np.where(fill, target.rows[first][model.transduction_], np.arange(len(table)))
    confidence = np.where(fill, model.label_distributions_.max(axis=1), np.nan)
    results = {
        name: pl.Series(values.round(4), nan_to_null=True)
        for name, values in (("confidence", confidence), ("suspicion", suspicion))
    }
    notes.append(f"{counted(len(given), 'label')} in {counted(len(classes), 'class')}")
    notes.append(f"filled {counted(int(fill.sum()), 'empty cell')}, by the {model.method_} method")
    if "-1" in classes.astype(str):
        notes.append("-1 is taken for a class; only an empty cell has no label")
    if len(suspects := np.flatnonzero(suspicion > _SUSPECT)):
        worst = suspects[np.argsort(-suspicion[suspects], kind="stable")[:_LISTED]]
        places = ", ".join(place_of(table, int(row)) for row in worst)
        notes.append(
            f"{counted(len(suspects), 'label')} with a suspicion over {_SUSPECT}; first: {places}"
        )
    return Labelling({column.name: copies}, results, notes)
