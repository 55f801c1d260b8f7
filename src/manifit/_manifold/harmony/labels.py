"""Turn a column of batch labels into names that match however the column was read."""

import re
from typing import Any

import numpy as np

from manifit._core.validation import in_memory, require_length
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError

MISSING = ""
# What a reader adds to a whole number or to a date, when it takes a wider type for the column.
_EMPTY_ENDING = re.compile(r"(-?\d+)\.0+|(\d{4}-\d\d-\d\d)[T ]00:00(?::00(?:\.0+)?)?")


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas.NA is neither true nor false.
        return True


def _name(label: Any) -> str:
    """Return the label as text, so that 1, 1.0 and "1" are one batch."""
    if _is_missing(label):
        return MISSING
    if isinstance(label, float | np.floating):
        if float(label).is_integer():
            return str(int(label))
        if abs(float(label)) < 1e30 and float(np.float32(label)) == label:
            label = np.float32(label)  # It prints as it was written, such as 0.1.
    text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    if found := _EMPTY_ENDING.fullmatch(text):
        return found[1] or found[2]
    return text.lower() if text.lower() in ("true", "false") else text


def _as_list(batch: Any) -> list[Any]:
    batch = in_memory(batch, "batch")
    if hasattr(batch, "to_list") and hasattr(batch, "name"):
        return batch.to_list()  # NumPy would round a series' large integers if any were missing.
    values = np.asarray(batch, dtype=object if isinstance(batch, list | tuple) else None)
    if values.ndim == 0:
        raise InputError(f"batch must hold a label for each row, not {batch!r}; pass the column")
    if values.shape[1:] not in ((), (1,)):
        raise InputError(
            f"batch must be one column, not shape {values.shape}; join several into one label"
        )
    is_time = values.dtype.kind == "M"
    return (values.astype("M8[us]") if is_time else values).ravel().tolist()


def rows_by_batch(batch: Any, rows: int) -> dict[str, Array]:
    """Return the rows of each batch, in the order of the batches' names."""
    labels = _as_list(batch)
    require_length(labels, rows, "batch")
    try:
        names = {label: _name(label) for label in dict.fromkeys(labels)}
    except TypeError as error:
        raise InputError(f"batch must hold text or numbers ({error})") from error
    codes = {name: code for code, name in enumerate(sorted(set(names.values())))}
    code_of = {label: codes[name] for label, name in names.items()}
    found = np.fromiter(map(code_of.__getitem__, labels), np.intp, rows)
    order, ends = np.argsort(found, kind="stable"), np.cumsum(np.bincount(found))
    return dict(zip(codes, np.split(order, ends[:-1]), strict=True))


def codes_of(groups: list[Array]) -> Array:
    """Return each row's batch as a number from 0, given the rows of each batch."""
    codes = np.empty(sum(map(len, groups)), np.intp)
    for code, rows in enumerate(groups):
        codes[rows] = code
    return codes
