"""Polars as the one form of a table, whichever library the caller's came from."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np
import polars as pl

from manifit._core.errors import InputError, listing

# What people and programs write for a missing value. "None" is left out: it is often a category.
GAPS = ["", "na", "n/a", "#n/a", "nan", "null", "<na>", "?"]


def is_frame(X: object) -> bool:
    """Whether ``X`` has named columns. (One sparse format is a mapping too.)"""
    return hasattr(X, "columns") or (isinstance(X, Mapping) and not hasattr(X, "nnz"))


def as_frame(X: Any) -> pl.DataFrame:
    """A Polars frame from a Polars or pandas one, or from a mapping of columns."""
    if isinstance(X, pl.DataFrame):
        return X
    columns = [as_column(values, str(name)) for name, values in X.items()]
    names = [column.name for column in columns]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"more than one column is called {listing(repeated)}; rename them")
    if len({len(column) for column in columns}) > 1:
        raise InputError(f"the columns differ in length: {listing([len(c) for c in columns])}")
    return pl.DataFrame(columns)


def as_column(values: Any, name: str) -> pl.Series:
    """Numbers and booleans as they are, and anything else as text."""
    if isinstance(values, pl.Series):
        return values.alias(name)
    array = np.asarray(values)
    if array.ndim != 1:
        raise InputError(f'"{name}" must have one dimension, not shape {array.shape}')
    if array.dtype.kind in "biuf":
        return pl.Series(name, array, nan_to_null=True)
    absent = values.isna() if hasattr(values, "isna") else [v is None or v != v for v in array]
    cells = [None if gap else str(value) for value, gap in zip(array, absent, strict=True)]
    return pl.Series(name, cells, dtype=pl.String)


def unused_name(name: str, taken: Container[str]) -> str:
    """``name``, or if that is taken ``name_2``, ``name_3`` and so on."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def tidy_text(column: pl.Series) -> pl.Series:
    """The cells as text without padding, and null for each spelling of a gap."""
    text = column.cast(pl.String).str.strip_chars()
    return text.set(text.str.to_lowercase().is_in(GAPS).fill_null(False), None)


def is_code(text: pl.Series) -> bool:
    """Whether digits stand for labels here, as a leading zero shows: 007 is not 7."""
    return bool(text.str.contains(r"^0\d+$").any())
