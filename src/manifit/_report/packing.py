"""A page's data, as compact JSON."""

import base64
from typing import Any

import numpy as np
import polars as pl

from manifit._report.colors import Scale, coloring
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError

_MAX_IMAGE_BYTES = 200e6  # A browser holds a string of little more than twice this.


def packed(values: Array, dtype: str) -> str:
    """The bytes in base 64."""
    return base64.b64encode(np.ascontiguousarray(values, dtype).tobytes()).decode()


def packed_counts(values: Array) -> dict[str, Any]:
    """Whole numbers from 0, in as few bytes as the greatest needs."""
    width = max((int(values.max(initial=0)).bit_length() + 7) // 8, 1)
    raw = np.ascontiguousarray(values, "<u4").reshape(-1, 1).view(np.uint8)[:, :width]
    return {"bytes": packed(raw, "u1"), "width": width}


def on_two_axes(points: Array) -> Array:
    """Return the first two coordinates. The second is 0 for a map that has only one."""
    flat = np.zeros((len(points), 2))
    flat[:, : points.shape[1]] = points[:, :2]
    return flat


def packed_points(points: Array) -> dict[str, Any]:
    """Centred and scaled alike on both axes, so that float32 holds any map."""
    flat = on_two_axes(points)
    origin = np.median(flat, axis=0)
    unit = float(np.abs(flat - origin).max()) or 1.0
    return {
        "points": packed((flat - origin) / unit, "<f4"),
        "origin": origin.tolist(),
        "unit": unit,
    }


def packed_column(column: pl.Series) -> dict[str, Any]:
    """Numbers with few distinct values are stored as positions among those."""
    found = coloring(column)
    if not isinstance(found, Scale):
        return {"name": column.name, "levels": found.names, "codes": packed_counts(found.codes)}
    values = found.values
    content = {
        "name": column.name,
        "limits": found.limits,
        "isLogarithmic": found.is_logarithmic,
        "dates": found.is_date,
        "offsets": None if found.offsets is None else packed(found.offsets, "<i2"),
    }
    distinct, codes = np.unique(values, return_inverse=True)
    if 2 * len(distinct) > len(values):
        return content | {"values": packed(values, "<f8")}
    return content | {"values": packed(distinct, "<f8"), "codes": packed_counts(codes)}


def packed_images(images: Any, rows: int) -> dict[str, Any]:
    """Grey or RGB pictures, with their whole range brought to 0 to 255."""
    array = np.asarray(images)
    shaped = array.ndim == 3 or (array.ndim == 4 and array.shape[3] == 3)
    if not shaped or len(array) != rows or array.dtype.kind not in "biuf" or not array.size:
        raise InputError(
            f"images must be numbers of shape ({rows}, height, width), or with a last side of 3, "
            f"not {array.shape}"
        )
    require_image_room(array.size)
    if array.dtype != np.uint8 or array.max() < 128:
        array = np.nan_to_num(array.astype(np.float32), posinf=0, neginf=0)
        array = (array - array.min()) * (255 / (np.ptp(array) or 1)) + 0.5
    return {"bytes": packed(array, "u1"), "shape": [*array.shape[1:], 1][:3]}


def require_image_room(values: int) -> None:
    """Refuse more pictures than a browser could open."""
    if values > _MAX_IMAGE_BYTES:
        raise InputError(
            f"the pictures take {values / 1e6:,.0f} MB, and a page holds "
            f"{_MAX_IMAGE_BYTES / 1e6:.0f}; map fewer rows, or leave the pictures out"
        )
