"""The clusters of ``manifit map --clusters``, at three levels of detail, as columns and words."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from manifit._graph.reference import NewRows, Reference
from manifit._report.clusters import NamedClusters
from manifit._report.levels import main_level
from manifit._runtime.arrays import Array
from manifit._runtime.errors import counted
from manifit._runtime.spelling import option
from manifit._runtime.text_tables import text_table
from manifit._table.traits import names_of, traits_frame

LEVELS = BROAD, MAIN, FINE = "cluster_broad", "cluster", "cluster_fine"
VOTERS = 15  # fitted rows, that give a new row its cluster


def main_of(levels: Sequence[NamedClusters]) -> NamedClusters:
    """Return the level of the column ``cluster``, which is all that an older map has."""
    return levels[main_level(levels)]


def differing(levels: Sequence[NamedClusters]) -> list[NamedClusters]:
    """Return the main level, and those that cut the rows in another way."""
    if not levels:
        return []
    main = main_of(levels)
    return [own for own in levels if own is main or len(own.traits) not in (1, len(main.traits))]


def full_names(clusters: NamedClusters) -> list[str]:
    """Return each cluster's number and name, as the columns of names hold them."""
    return [f"{number}: {name}" for number, name in enumerate(names_of(clusters.traits))]


def cluster_columns(levels: Sequence[NamedClusters]) -> dict[str, Array]:
    """Return each level's column of numbers and its column of names, with the main level first."""
    if len(levels) == 1:
        return {MAIN: levels[0].labels}
    columns = {}
    for own in sorted(levels, key=lambda level: level.column != MAIN):
        columns[own.column] = own.labels
        columns[f"{own.column}_name"] = np.array(full_names(own), object)[own.labels]
    return columns


def levels_of_new(
    levels: Sequence[NamedClusters], reference: Reference, located: NewRows
) -> list[NamedClusters]:
    """Return the levels with the labels of new rows. They are nested as the fitted rows' are."""
    main = main_of(levels)
    labels = {MAIN: reference.vote(located, main.labels, VOTERS)}
    if len(levels) > 1:
        labels[BROAD] = main.parents(levels[0])[labels[MAIN]]
        of_neighbors = main.labels[reference.kept][located.neighbors.indices]
        voters = of_neighbors == labels[MAIN][located.known < 0, None]
        labels[FINE] = reference.vote(located, levels[-1].labels, VOTERS, voters)
    return [own._replace(labels=labels[own.column]) for own in levels]


def traits_table(clusters: NamedClusters) -> pl.DataFrame:
    """Return the table of ``--traits``: that of ``cluster_traits``, and how each stands apart."""
    frame = traits_frame(pl.Series(range(len(clusters.traits))), clusters.labels, clusters.traits)
    verdicts = {"separation": clusters.separation, "distinct": clusters.distinct}
    return frame.with_columns(
        pl.Series(name, own)[frame["cluster"]] for name, own in verdicts.items()
    )


def clusters_in_words(levels: Sequence[NamedClusters]) -> str:
    """Return a table of any broad clusters, and one of the main ones."""
    shown, main = differing(levels), main_of(levels)
    broad = shown[0] if shown[0].column == BROAD else None
    tables = [_in_words(broad, None)] if broad else []
    last_lines = [_in_words(main, broad)]
    if any(any(own.are_doubtful()) for own in (broad, main) if own):
        last_lines.append(
            "? does not stand apart: it may be a piece of something continuous, which a lower "
            f"{option('resolution').strip('=')} would join"
        )
    if shown[-1].column == FINE:
        count = counted(len(shown[-1].traits), "finer cluster")
        last_lines.append(f"These split into {count}, which the page names as you zoom in.")
    return "\n\n".join([*tables, "\n".join(last_lines)])


def _in_words(clusters: NamedClusters, broader: NamedClusters | None) -> str:
    assert clusters.separation is not None
    verdicts = zip(clusters.separation, clusters.are_doubtful(), strict=True)
    columns = {clusters.column: [*map(str, range(len(clusters.traits)))]}
    if broader:
        columns["in broad"] = [*map(str, clusters.parents(broader))]
    columns["rows"] = [f"{size:,}" for size in np.bincount(clusters.labels)]
    columns["separation"] = [f"{own:.2f}{'?' if doubtful else ''}" for own, doubtful in verdicts]
    columns["name"] = names_of(clusters.traits)
    rows = [[*columns], *map(list, zip(*columns.values(), strict=True))]
    return text_table(rows, left=(len(columns) - 2, len(columns) - 1))
