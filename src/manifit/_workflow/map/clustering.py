"""The clusters of ``manifit map --clusters``, and what they are named by."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from manifit._report.clusters import NamedClusters
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
from manifit._runtime.text_tables import text_table
from manifit._table.frames import frame_of, is_vector
from manifit._table.kinds import VECTOR
from manifit._table.table import Table, encodable_columns
from manifit._table.traits import Trait, name_from, traits_frame, traits_of


def traits_by_cluster(
    table: Table, labels: Array, ignore: Sequence[str], kinds: Mapping[str, str]
) -> list[list[Trait]]:
    """Return what sets each cluster apart in the matrix, or in the columns of these ``kinds``.

    The elements of a vector mean nothing to a reader. So if the features are all vectors, the
    table's other columns give the names, where it has any.
    """
    features = table.features(ignore)
    if {*kinds.values()} == {VECTOR}:
        others = [c for c in encodable_columns(table).values() if not is_vector(c)]
        with suppress(InputError):  # None of them can be used.
            return traits_of(frame_of(others), labels)
    if kinds:
        features = frame_of([features.get_column(name) for name in kinds])
    return traits_of(features, labels, table._matrix_columns, kinds)


def traits_table(clusters: NamedClusters) -> pl.DataFrame:
    """Return the table of ``--traits``: that of ``cluster_traits``, and how each stands apart."""
    frame = traits_frame(pl.Series(range(len(clusters.traits))), clusters.labels, clusters.traits)
    verdicts = {"separation": clusters.separation, "distinct": clusters.distinct}
    return frame.with_columns(
        pl.Series(name, own)[frame["cluster"]] for name, own in verdicts.items()
    )


def clusters_in_words(clusters: NamedClusters) -> str:
    """Return a line for each cluster, under a heading."""
    assert clusters.separation is not None
    rows, sizes = [["cluster", "rows", "separation", "name"]], np.bincount(clusters.labels)
    for number, doubtful in enumerate(clusters.are_doubtful()):
        separation = f"{clusters.separation[number]:.2f}{'?' if doubtful else ''}"
        name = name_from(clusters.traits[number])
        rows.append([str(number), f"{sizes[number]:,}", separation, name])
    caveat = (
        "\n? does not stand apart: it may be a piece of something continuous, which a lower "
        "--resolution would join"
    )
    return text_table(rows, left=(2, 3)) + (caveat if any(clusters.are_doubtful()) else "")
