"""Bring an older file's JSON up to today's format, one format at a time.

A migration works on the JSON and the arrays, and names no code, so it never changes when the code
moves. It turns each old rule into plain data: nothing afterwards asks where a model came from.
"""

from typing import Any

from manifit._store import format1, format2
from manifit._store.added_fields import ADDED, with_fields
from manifit._store.arrays import StoredArrays

FORMAT = 5


def migrated(model: Any, version: int, arrays: StoredArrays) -> Any:
    """Return the JSON of a model from a file of that format, as today's format would hold it."""
    if version not in range(1, FORMAT + 1):
        raise ValueError(f"there is no format {version}")
    if version < 2:
        model = format1.to_format_2(model)
    if version < 3:
        model = format2.to_format_3(model, arrays)
    for later, added in ADDED.items():
        if version < later:
            model = with_fields(model, added)
    return model
