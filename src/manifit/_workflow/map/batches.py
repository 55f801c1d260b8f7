"""The batches of ``manifit map --batch``: removing their effect, and saying what is left of it."""

import re
from typing import Any

import numpy as np
import polars as pl

from manifit._manifold.harmony.estimator import Harmony
from manifit._manifold.harmony.labels import codes_of, rows_by_batch
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import InputError, counted, listing
from manifit._runtime.progress import listener
from manifit._runtime.spelling import option
from manifit._table.columns import flat
from manifit._table.frames import workable
from manifit._table.table import Table, has_column
from manifit._table.text import levels

_NEARLY_ALL, _NOT_NEARLY_ALL = 0.9, 0.75  # one batch's share of a cluster, and of the whole table
_MOST_SUSPECT_LEVELS = 200
# The words of a column's name that say how its rows were gathered, and not what they are.
_BATCH_WORDS = re.compile(
    r"(?i)(?<![a-z])(batch|sample|donor|plate|lane|run|site|replicate|library|dataset|ident)(?![a-z])"
)


def batch_labels(table: Table, name: str) -> pl.Series:
    """Return a column as labels. As in any category, letter case and padding do not count."""
    return levels(workable(flat(table.column(name))))


def batch_codes(labels: pl.Series) -> Array:
    """Return each row's batch as a number from 0."""
    return codes_of([*rows_by_batch(labels, len(labels)).values()])


def fit_harmony(X: Matrix, table: Table, name: str, seed: int) -> tuple[Harmony, Array, list[str]]:
    """Return the fitted correction, the corrected rows, and notes on how well it went."""
    listener().progress("removing the batches' effects")
    labels, harmony = batch_labels(table, name), Harmony(random_state=seed)
    try:
        corrected = harmony.fit_transform(dense(X), batch=labels)
    except InputError as error:
        raise InputError(f"{option('batch', name)}: {error}") from error
    notes = [f'"{name}" has {harmony._output_facts()[0]}']
    if missing := labels.null_count():
        notes.append(f'{counted(missing, "row")} with no "{name}", taken for one batch')
    return harmony, corrected, notes


def new_batches(harmony: Harmony, table: Table, name: str) -> tuple[pl.Series | None, list[str]]:
    """Return new rows' batches, or None if they name none, and a note on any that are new."""
    together = "laid over the fitted rows as a group, so they need to be many and of several kinds"
    if not has_column(table, name):
        return None, [f'there is no column "{name}", so the rows are one new batch, {together}']
    labels = batch_labels(table, name)
    new = _unknown_batches(harmony, labels)
    return labels, [f'{listing(new, 3)} is new in "{name}"; its rows are {together}'] if new else []


def are_known(harmony: Harmony, labels: pl.Series | None) -> bool:
    """Return whether all of some new rows are from fitted batches."""
    return labels is not None and not _unknown_batches(harmony, labels)


def _unknown_batches(harmony: Harmony, labels: pl.Series) -> list[str]:
    known = {*harmony.batches_.tolist()}
    return [name for name in rows_by_batch(labels, len(labels)) if name not in known]


def one_batch_notes(table: Table, clusters: Array, corrected: str | None) -> list[str]:
    """Count the clusters that are nearly all one batch.

    If none was ``corrected``, any column that is named like a batch is tried.
    """
    count = clusters.max() + 1
    if corrected is not None:
        if not len(alone := _of_one_batch(batch_labels(table, corrected), clusters)):
            return []
        found = f'nearly all one "{corrected}", and so left apart as kinds that the others lack'
        return [f"{found}: {'cluster' if len(alone) == 1 else 'clusters'} {listing(alone)}"]
    for column in table.frame:
        if _BATCH_WORDS.search(name := column.name) and not column.dtype.is_nested():
            alone = _of_one_batch(batch_labels(table, name), clusters)
            if 2 * len(alone) >= count:
                found = f'{len(alone)} of the {count} clusters are nearly all one "{name}"'
                return [f"{found}; if that is no real difference, pass {option('batch', name)}"]
    return []


def _of_one_batch(labels: pl.Series, clusters: Array) -> list[Any]:
    if labels.n_unique() > _MOST_SUSPECT_LEVELS:
        return []
    codes = batch_codes(labels)
    counts = np.zeros((clusters.max() + 1, codes.max() + 1))
    np.add.at(counts, (clusters, codes), 1)
    is_most = counts >= _NEARLY_ALL * counts.sum(axis=1, keepdims=True)
    is_minor = counts.sum(axis=0) < _NOT_NEARLY_ALL * len(codes)
    return np.flatnonzero((is_most & is_minor).any(axis=1)).tolist()
