"""The traits of a user's clusters, as a table.

A trait has no p-value, since the same data usually chose the clusters.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from manifit._core.validation import check_number
from manifit._runtime.arrays import Array, MatrixLike
from manifit._runtime.errors import InputError, unknown_name
from manifit._table.frames import as_column, as_frame, is_frame
from manifit._table.traits.blocks import blocks_of
from manifit._table.traits.choice import MOST_TRAITS, nested_traits
from manifit._table.traits.names import names_of
from manifit._table.traits.trait import Trait


def cluster_traits(
    X: MatrixLike,
    labels: ArrayLike,
    *,
    feature_names: Sequence[str] | None = None,
    types: Mapping[str, str] | None = None,
    batch: ArrayLike | str | None = None,
    top: int = 10,
) -> pl.DataFrame:
    """Name each cluster, and list what sets it apart from the other rows.

    There are no p-values. The same data chose the clusters, so any test would call them different.

    Parameters
    ----------
    X : data frame, array, sparse matrix or AnnData
        The rows. A frame may hold categories, dates, text and missing values. In a matrix that is
        mostly zeros, such as one of genes, only a column that is higher in a cluster counts, and
        those that are scarce outside it come first.
    labels : array of shape (n_rows,), or a fitted :class:`Leiden`
        Each row's cluster.
    feature_names : sequence of str, default=None
        Names for the columns of a matrix. An AnnData has its own.
    types : dict, default=None
        The kinds of some of a frame's columns, as for :class:`TableEncoder`.
    batch : array of shape (n_rows,) or str, default=None
        Each row's batch, or the name of the column that has it, in a frame or an AnnData's ``obs``.
        A cluster is then compared with the other rows of the same batches, so that a batch's own
        shift does not name it.
    top : int, default=10
        The most traits for each cluster.

    Returns
    -------
    polars.DataFrame
        A row for each trait, with the strongest first. It has the ``cluster``, its ``name`` and its
        number of ``rows``; and the ``trait``, its ``effect`` as Cohen's d, and its means ``inside``
        and ``outside``. A cluster with no effect of 0.3 or more gets one row, with no trait.
        No two clusters have the same name.

    Examples
    --------
    >>> from manifit import cluster_traits
    >>> people = {"age": [21, 23, 22, 60, 64, 62], "height": [180, 160, 170, 171, 159, 181]}
    >>> cluster_traits(people, [0, 0, 0, 1, 1, 1])["name"].to_list()
    ['low age', 'high age']
    """
    check_number("top", top, 1, integer=True)
    clusters, codes = clusters_and_codes(labels)
    batches = None if batch is None else _batch_codes(X, batch)
    blocks = blocks_of(X, feature_names, types)
    traits = nested_traits(blocks, [codes], batches, max(top, MOST_TRAITS))[0]
    return traits_frame(clusters, codes, traits, top)


def _batch_codes(X: Any, batch: Any) -> Array:
    if isinstance(batch, str):
        if not is_frame(columns := getattr(X, "obs", X)):
            raise InputError(f'X has no column "{batch}"; give batch a value for each row')
        if batch not in (frame := as_frame(columns)).columns:
            raise unknown_name("column", batch, frame.columns)
        batch = frame[batch]
    return clusters_and_codes(as_column(batch, "batch"))[1]


def clusters_and_codes(labels: Any) -> tuple[pl.Series, Array]:
    """Return the distinct labels, with any missing value last, and each row's place among them."""
    column = as_column(getattr(labels, "labels_", labels), "cluster")
    clusters = column.unique().sort(nulls_last=True)
    codes = (column.rank("dense").cast(pl.Int64) - 1).fill_null(len(clusters) - 1)
    return clusters, codes.to_numpy()


def traits_of(X: MatrixLike, codes: Array) -> list[list[Trait]]:
    """Return the strongest traits of each group. ``codes`` number the groups from 0."""
    return nested_traits(blocks_of(X), [codes])[0]


def traits_frame(
    clusters: pl.Series, codes: Array, traits: list[list[Trait]], top: int | None = None
) -> pl.DataFrame:
    """Return the table of ``cluster_traits``."""
    sizes, none = np.bincount(codes).tolist(), [(None, None, None, None)]
    rows = [
        (code, name, sizes[code], *figures)
        for code, (name, own) in enumerate(zip(names_of(traits), traits, strict=True))
        for figures in [(t.phrase, t.effect, t.inside, t.outside) for t in own[:top]] or none
    ]
    schema: dict[str, Any] = {"cluster": int, "name": str, "rows": int, "trait": str}
    schema |= dict.fromkeys(["effect", "inside", "outside"], float)
    frame = pl.DataFrame(rows, schema, orient="row")
    return frame.with_columns(clusters[frame["cluster"]].alias("cluster"))
