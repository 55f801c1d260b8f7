"""The page or the figure of ``manifit predict --page``: new rows, picked out on a saved map."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from manifit._core import registry
from manifit._report.map_page import full_map_page
from manifit._runtime.arrays import Array
from manifit._runtime.files import PathLike
from manifit._runtime.progress import listener
from manifit._table.frames import workable
from manifit._table.names import unused_name
from manifit._table.table import Table, encodable_columns
from manifit._workflow.files import FIGURES
from manifit._workflow.map.clustering import differing
from manifit._workflow.map.table_map import TableMap


def write_placement(
    mapped: TableMap, table: Table, placed: Mapping[str, Array], path: PathLike
) -> None:
    """Draw the rows with the columns that they were ``placed`` by, and the clusters' names."""
    new = np.column_stack([values for name, values in placed.items() if name.startswith("map_")])
    method, old = next(iter(mapped.maps_.items()), ("", new[:0]))
    title = registry.map_method(method).title if method in registry.MAPS else "map"
    maps, is_new = {title: np.vstack([new, old])}, np.arange(len(new) + len(old)) < len(new)
    unplaced = np.full(len(new), -1)  # A map by PCA cannot give new rows a cluster.
    levels = [
        own._replace(labels=np.append(placed.get(own.column, unplaced), own.labels))
        for own in differing(mapped._named_levels())
    ]
    columns = encodable_columns(table)
    added = [pl.Series(unused_name("origin", columns), np.where(is_new, "new", "fitted"))]
    if Path(path).suffix.lower() in FIGURES:
        from manifit._report.map_figure import write_maps  # Matplotlib is slow to import.

        write_maps(maps, added, levels, Path(path), selected=is_new)
    else:
        if "novelty" in placed:
            added.append(pl.Series(unused_name("novelty", columns), placed["novelty"].round(3)))
        data = {own.name: own for own in added} | {n: workable(c) for n, c in columns.items()}
        page = full_map_page(
            maps,
            data={name: c.extend_constant(None, len(is_new) - len(c)) for name, c in data.items()},
            color=added[0].name,
            added=[own.name for own in added],
            selected=is_new,
            selected_are_new=True,
            clusters=levels,
            title=f"{table.source} on a saved map",
            notes=[],
        )
        page.save(path)
    listener().say(f"wrote {path}")
