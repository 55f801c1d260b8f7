"""New rows that lack some of a model's columns, as cells from another experiment lack some genes.

A missing column takes its mean in the training rows, which keeps more of a cell's true neighbours
than zero does. Only where a model holds no means does it count as zero. Counts have been
normalised by now, over the genes that the file has, so the means are those of normalised values.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from manifit._manifold.base import NeighborMap
from manifit._manifold.pca import PCA
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import InputError, listing
from manifit._runtime.warning import warn
from manifit._table.encode.encoder import TableEncoder
from manifit._table.frames import frame_of
from manifit._table.names import Names
from manifit._table.table import Table, as_written
from manifit._workflow.new_rows import features_for, pairing_of

_LEAST_SHARE = 0.1  # With fewer of the columns, all rows land in about the same place.
_BLOCK_VALUES = 1 << 23  # Means fill in a sparse matrix, so only this many are held at once.


def completed_features(steps: Sequence[Any], table: Table, allow_missing: bool) -> Iterator[Any]:
    """Yield the input of the model's first step in blocks of rows, with any missing columns filled.

    Unless ``allow_missing`` is set, a missing column is refused.
    """
    first = steps[0]
    if isinstance(first, TableEncoder) and first.kinds_:
        yield features_for(first, _with_empty_columns(first, table) if allow_missing else table)
        return
    if (pairing := pairing_of(first, table)) is None or not (missing := pairing.missing()):
        yield features_for(first, table)
        return
    wanted = pairing.wanted
    _require_enough(table, missing, wanted, pairing.given)
    if not allow_missing:
        pairing.require_all(
            f"--allow-missing goes on without these {len(missing):,} of the {len(wanted):,}"
        )
    pairing.require_unambiguous()
    means = _training_means(steps)
    filling = "counts as zero" if means is None else "takes its mean in the training rows"
    warn(f"{_shortfall(table, missing, wanted)}; each {filling}")
    values = np.zeros(len(wanted)) if means is None else means
    size = max(_BLOCK_VALUES // len(missing), 1)
    for start in range(0, len(table), size):
        yield _filled(table.matrix[start : start + size], np.array(pairing.places), values)


def _shortfall(table: Table, missing: Sequence[str], wanted: Sequence[str]) -> str:
    """Return the words that say how many of the model's columns the table lacks."""
    count = f"{len(missing):,} of the model's {len(wanted):,} columns"
    return f"{table.source} lacks {count} ({listing(missing, 3)})"


def _require_enough(
    table: Table, missing: Sequence[str], wanted: Sequence[str], given: Sequence[str]
) -> None:
    if len(wanted) - len(missing) < _LEAST_SHARE * len(wanted):
        raise InputError(
            f"{_shortfall(table, missing, wanted)}, too many even for --allow-missing; its own are "
            f"{listing(given, 3)}, so check that both files name them in the same way"
        )


def _with_empty_columns(encoder: TableEncoder, table: Table) -> Table:
    """Give a table the named columns that it lacks, as gaps for the encoder to fill."""
    wanted, names = [own.name for own in encoder._encoders], Names(table.frame.columns)
    if not (missing := [name for name in wanted if names.find(name, encoder.kinds_) is None]):
        return table
    _require_enough(table, missing, wanted, table.frame.columns)
    warn(f"{_shortfall(table, missing, wanted)}; their cells count as empty")
    gaps = pl.repeat(None, len(table), dtype=pl.String, eager=True)
    added = [gaps.alias(name) for name in missing]
    return replace(
        table,
        frame=frame_of([*table.frame, *added]),
        _written=lambda: frame_of([*as_written(table), *added]),
    )


def _training_means(steps: Sequence[Any]) -> Array | None:
    """Return the mean of each column of the training matrix, if the model's steps reveal it."""
    encoder, following = steps[0], steps[min(1, len(steps) - 1)]
    scaling, width = encoder._scaling, len(encoder._scaling.scale)
    if scaling.shift.any():
        found = scaling.shift
    elif isinstance(following, PCA):
        found = following.mean_[:width] * scaling.scale
    elif isinstance(following, NeighborMap):
        found = np.ravel(following._reference.rows.mean(axis=0))[:width] * scaling.scale
    else:
        return None
    means = np.zeros(encoder.n_features_in_)
    means[encoder._matrix_columns()] = found
    return means


def _filled(rows: Matrix, places: Array, values: Array) -> Matrix:
    """Return the rows' columns at these ``places``, and those of ``values`` where a place is -1."""
    present, absent = np.flatnonzero(places >= 0), np.flatnonzero(places < 0)
    known = rows[:, places[present]].astype(np.result_type(rows.dtype, np.float32))
    filling = values[None, absent].astype(known.dtype)
    order, each_row = np.argsort(np.concatenate([present, absent])), np.zeros(rows.shape[0], int)
    if sparse.issparse(known):
        return sparse.hstack([known, sparse.csr_array(filling)[each_row]], "csr")[:, order]
    return np.hstack([known, filling[each_row]])[:, order]
