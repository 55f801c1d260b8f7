"""Levels of detail: nested clusterings of the same rows, with the broadest first."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from manifit._report.clusters import NamedClusters
from manifit._report.packing import packed_counts
from manifit._table.names import unused_name

_MAIN = "cluster"


def main_level(levels: Sequence[NamedClusters]) -> int:
    """Return the place of the level whose column is plain "cluster"."""
    return next((at for at, level in enumerate(levels) if level.column == _MAIN), 0)


def packed_levels(levels: Sequence[NamedClusters], taken: set[str]) -> list[dict[str, Any]]:
    """Return the levels for a page, under names that are not ``taken`` by the table's columns.

    A row whose label is negative is in no cluster.
    """
    packed = []
    for broader, level in zip([None, *levels], levels, strict=False):
        count, name = len(level.traits), unused_name(level.column, taken)
        content = {
            "name": name,
            "namesColumn": unused_name(f"{name}_name", taken),
            "word": level.column.removeprefix(_MAIN).strip("_"),
            "codes": packed_counts(np.where(level.labels < 0, count, level.labels)),
            "labels": level.titles or [*map(str, range(count))],
            "parents": broader and level.parents(broader).tolist(),
            "clusters": level.for_page(),
        }
        packed.append(content)
    return packed
