"""The columns that say how much a row counts: its weight, and its exposure."""

import numpy as np
import polars as pl

from manifit._core.predictions import Truth
from manifit._runtime.arrays import Array
from manifit._runtime.errors import CellError, InputError, counted
from manifit._runtime.warning import warn
from manifit._selection.target import Target
from manifit._table.columns import numbers, require_bounded

_FEW_ROWS = 50


def effective_rows(weight: Array) -> float:
    """Return how many equal rows would give as sure a mean as rows of these weights (Kish)."""
    return float(weight.sum() ** 2 / (weight @ weight))


def amounts_in(column: pl.Series, noun: str, rows: Array | None = None) -> Array:
    """Return the weights or the exposures of some rows, or of all. Each must be 0 or more."""
    if column.dtype == pl.Duration:
        raise InputError(f'column "{column.name}" holds durations; give each {noun} as a number')
    values, rows = numbers(column).to_numpy(), np.arange(len(column)) if rows is None else rows
    require_bounded(column.name, values)
    if len(bad := rows[~(values[rows] >= 0)]):
        fault = f"the {noun} is {values[bad[0]]:g}, and cannot be negative"
        if np.isnan(values[bad[0]]):
            fault = f"the {noun} is missing; fill it in"
        raise CellError(column.name, int(bad[0]), fault)
    return values[rows]


def truth_of(
    target: Target, weights: pl.Series | None, exposures: pl.Series | None
) -> tuple[Target, Truth]:
    """Return the target without the rows that count for nothing, and the truth of those left."""
    weight = None if weights is None else amounts_in(weights, "weight", target.rows)
    exposure = None if exposures is None else amounts_in(exposures, "exposure", target.rows)
    kept, notes = np.ones(len(target.rows), bool), [*target.notes]
    for column, amounts, noun in ((weights, weight, "weight"), (exposures, exposure, "exposure")):
        if column is None or amounts is None:
            continue
        if column.name == target.name:
            raise InputError(f'column "{column.name}" cannot be both the target and the {noun}')
        if noun == "exposure" and (bad := kept & (amounts == 0) & (target.values != 0)).any():
            fault = f'the exposure is 0, but "{target.name}" is {target.values[bad.argmax()]:g}'
            raise CellError(column.name, int(target.rows[bad.argmax()]), f"{fault}; fix either")
        if not (kept := kept & (amounts > 0)).any():
            raise InputError(f'column "{column.name}" gives no row any {noun}')
        zeros = int(np.sum(amounts == 0))
        left_out = f", and leaves out {counted(zeros, 'row')} where it is 0" if zeros else ""
        notes.append(f'"{column.name}" gives each row\'s {noun}{left_out}')
    weight, exposure = (None if own is None else own[kept] for own in (weight, exposure))
    if weight is not None:  # Only their ratios count.
        weight = weight / weight.max()
        weight /= weight.mean()
        if (count := effective_rows(weight)) < min(_FEW_ROWS, len(weight) / 2):
            warn(
                f"the weights are so uneven that the rows count as about {count:.0f}, "
                "so scores and intervals say little"
            )
    target = target._replace(values=target.values[kept], rows=target.rows[kept], notes=notes)
    return target, Truth(target.values, weight, exposure)
