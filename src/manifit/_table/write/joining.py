"""Batches of rows as one typed table.

Each batch of a text file is typed alone, so a column may hold numbers in one and words in the next.
Such a column keeps the text that was written, as it would had the file been read whole.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import polars as pl


class Batch(NamedTuple):
    """Some rows to write. ``written`` has the text of those columns that were parsed from text."""

    frame: pl.DataFrame
    written: pl.DataFrame
    from_spreadsheet: bool = False


def joined(batches: Iterable[Batch], keep: Callable[[pl.DataFrame], pl.LazyFrame]) -> pl.LazyFrame:
    """Return all the batches as one. ``keep`` stores each until the last has shown the types."""
    kinds: dict[str, list[Any]] = {}
    parts = []
    for frame, written, _ in batches:
        for column in frame:
            found = kinds.setdefault(column.name, [])
            if column.null_count() < len(column):
                found.append(column.dtype)
        both = pl.DataFrame({str(at): column for at, column in enumerate([*frame, *written])})
        texts = {name: at for at, name in enumerate(written.columns, frame.width)}
        parts.append((keep(both), frame.columns, texts))

    def chosen(name: str, at: int, texts: dict[str, int]) -> pl.Expr:
        found = kinds[name]
        if name not in texts or not found:
            return pl.nth(at)
        if all(kind.is_numeric() for kind in found):
            return pl.nth(at)
        if all(kind.is_temporal() for kind in found):  # An empty batch was typed as numbers.
            return pl.nth(at).cast(next((kind for kind in found if kind != pl.Date), pl.Date))
        return pl.nth(texts[name])

    frames = [
        rows.select(chosen(name, at, texts).alias(name) for at, name in enumerate(names))
        for rows, names, texts in parts
    ]
    return pl.concat(frames, how="diagonal_relaxed", parallel=False)
