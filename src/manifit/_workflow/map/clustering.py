"""The clusters of ``manifit map --clusters``, and what they are named by."""

import numpy as np
import polars as pl

from manifit._report.clusters import NamedClusters
from manifit._runtime.text_tables import text_table
from manifit._table.traits import names_of, traits_frame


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
    names = names_of(clusters.traits)
    for number, doubtful in enumerate(clusters.are_doubtful()):
        separation = f"{clusters.separation[number]:.2f}{'?' if doubtful else ''}"
        rows.append([str(number), f"{sizes[number]:,}", separation, names[number]])
    caveat = (
        "\n? does not stand apart: it may be a piece of something continuous, which a lower "
        "--resolution would join"
    )
    return text_table(rows, left=(2, 3)) + (caveat if any(clusters.are_doubtful()) else "")
