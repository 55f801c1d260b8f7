"""Take some rows of each batch of a table, and stack them into one frame."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError


def copied_rows(frame: pl.DataFrame, rows: Array) -> pl.DataFrame:
    """Return some rows, which do not keep the others in memory as shared buffers of text would."""
    if not frame.width:
        return frame
    taken = frame[rows]
    return pl.DataFrame.deserialize(taken.serialize()) if pl.String in taken.dtypes else taken


def joined_frames(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Return the frames' rows in one frame, in which each column has a type that suits them all."""
    columns = {}
    for name in frames[0].columns:
        parts = [frame.get_column(name).alias("cells") for frame in frames]
        # A part with no values says nothing of the column's type.
        kinds = {own.dtype for own in parts if own.null_count() < len(own)} or {parts[0].dtype}
        if len(kinds) == 1 or any(kind in (pl.Enum, pl.Categorical) for kind in kinds):
            kind = kinds.pop() if len(kinds) == 1 else pl.String
            parts = [own.cast(kind) if own.count() else _empty(len(own), kind) for own in parts]
        else:
            kind = next(own.dtype for own in parts if own.count())
            parts = [own if own.count() else _empty(len(own), kind) for own in parts]
        try:
            whole = pl.concat([own.to_frame() for own in parts], how="vertical_relaxed")
        except pl.exceptions.PolarsError as error:
            raise InputError(
                f'column "{name}" has other types in some batches than in others; cast it to one'
            ) from error
        columns[name] = whole.to_series().rechunk()
    return pl.DataFrame(columns)


def _empty(rows: int, kind: Any) -> pl.Series:
    return pl.Series("cells", [], kind).extend_constant(None, rows)
