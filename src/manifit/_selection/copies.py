"""Find the rows that are copies of each other, which must share a fold.

A model that has seen a row knows the target of its copy, and a test on that copy says nothing of
new rows. But in a table of a few categories, equal rows recur by nature, new rows will be equal to
them too, and parting them from their like would make a good model look bad. So equal rows count as
copies only if their values are too rare to have come together more than once by chance.

This judges each row of a raw table. ``_graph/copies.py`` gives one quick verdict on a whole matrix,
for an estimator that cross-validates by itself.
"""

from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from manifit._core.validation import check_matrix
from manifit._graph.identity import row_hashes
from manifit._runtime.arrays import Array
from manifit._table.frames import frame_of, workable
from manifit._table.kinds import DATE

_NARROW = 50  # columns of a matrix. Wider rows are never equal by chance.
_CROWD = 10  # So many equal rows whose targets differ are a kind of row, and not copies of one.
_FEWEST_ORIGINALS = 10  # With fewer, there would be too little to fit and test on.


def originals_of(X: Any, kinds: dict[str, str], y: Array, has_classes: bool) -> Array:
    """Return, for each row, the number of the first row that it is a copy of, or else its own."""
    own = np.arange(len(y))
    if kinds:
        X = frame_of([workable(c) for c in X if not counts_rows(workable(c), kinds[c.name])])
    elif X.shape[1] <= _NARROW and not sparse.issparse(X):
        X = frame_of([c for c in pl.DataFrame(X, orient="row") if not counts_rows(c, "")])
    if not X.shape[1]:
        return own
    is_frame = isinstance(X, pl.DataFrame)
    hashes = X.hash_rows().to_numpy() if is_frame else row_hashes(check_matrix(X))
    first, sizes = _equals(hashes)
    if sizes.max() == 1:
        return own
    first_of_target, target_sizes = _equals(
        pl.Series(y.tolist() if y.dtype == object else y).hash()
    )
    first_of_both, both_sizes = _equals(first * len(y) + first_of_target)
    are_copies = (sizes < _CROWD) | (both_sizes == sizes)
    if is_frame:
        are_copies &= _expected_equals(X) < 1
    originals = np.where(are_copies, first, own)
    if not has_classes:  # Equal rows are copies too if they alone have their very target.
        originals = np.where(~are_copies & (both_sizes == target_sizes), first_of_both, originals)
    return originals if len(np.unique(originals)) >= _FEWEST_ORIGINALS else own


def counts_rows(column: pl.Series, kind: str) -> bool:
    """Return whether a column may be a running number or a time, in which copies differ."""
    is_whole = column.dtype.is_integer() or (
        column.dtype.is_float() and (column.head(100) == column.head(100).round()).all()
    )
    return bool(is_whole or kind == DATE) and column.n_unique() == len(column)


def _equals(keys: Any) -> tuple[Array, Array]:
    """Return the first row with each row's key, and the number of rows that have it."""
    _, first, inverse, counts = np.unique(np.asarray(keys), True, True, True)
    return first[inverse], counts[inverse]


def _expected_equals(X: pl.DataFrame) -> Array:
    """Return how many rows would equal each row if every column were shuffled on its own."""
    logs = (np.log(_equals(column.to_frame().hash_rows())[1] / len(X)) for column in X)
    return len(X) * np.exp(sum(logs))
