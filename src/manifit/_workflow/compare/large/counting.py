"""Count a Dask collection's rows, and keep those of a small frame, which is then computed once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from manifit._core.sources import partition_lengths
from manifit._rows.cluster import delayed_blocks, is_dask, joined_blocks, require_one_order
from manifit._rows.partitions import Runner


class Counted(NamedTuple):
    """The ``lengths`` of X's blocks, and X and the ``values`` for its rows, computed or not."""

    lengths: Sequence[int]
    X: Any
    values: list[Any]


def counted_rows(runner: Runner, X: Any, values: Sequence[Any], most_rows: float) -> Counted:
    """Count the rows of X. Frames are collected too, if no part has over its share of the most."""
    given = [X, *values]
    lazy = {at: own for at, own in enumerate(given) if is_dask(own)}
    if not all(hasattr(own, "map_partitions") for own in lazy.values()):
        return Counted(partition_lengths(X, delayed_blocks(X), runner), X, [*values])
    blocks = {at: delayed_blocks(own) for at, own in lazy.items()}
    by_row = (at for at, own in enumerate(given) if not (own is None or np.isscalar(own)))
    require_one_order(map(blocks.get, by_row))
    handles = [
        runner.defer(_length_and_rows, block, most_rows / len(own))
        for own in blocks.values()
        for block in own
    ]
    found = iter(runner.run(handles))
    parts = {at: [next(found) for _ in own] for at, own in blocks.items()}
    if all(rows is not None for own in parts.values() for _, rows in own):
        for at, own in parts.items():
            given[at] = joined_blocks(lazy[at], [rows for _, rows in own])
    return Counted([length for length, _ in parts[0]], given[0], given[1:])


def _length_and_rows(block: Any, most_rows: float) -> tuple[int, Any]:
    return len(block), block if len(block) <= most_rows else None
