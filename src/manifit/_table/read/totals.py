"""The rows at the foot of a table that sum up the others."""

import re
from typing import Any

import numpy as np
import polars as pl

from manifit._table.frames import workable

_LABEL = re.compile(
    r"(?i)((grand|sub)[ -]?)?(totals?( [^ ]+){0,2}|total[et]s?|sum(me|a)?|average|mean|all|overall"
    r"|(ins)?gesamt\w*|totaal|razem|итого|всего|合计|总计|合計|總計|総計|平均|합계):?"
)
_ROUNDING = 0.02  # by which a sum may differ, if its terms were rounded after it was taken
_COLUMNS = 100  # that are looked at, of each type
_FOOT = 4  # rows, as for a total and an average


@np.errstate(over="ignore", invalid="ignore")
def first_total(frame: pl.DataFrame) -> int | None:
    """Return the row at which a typed table's totals begin, if it ends in any.

    One column whose sum or mean is there confirms a label such as "Total". With no such label it
    takes the sums of two columns, and of most, since a single one may be chance.
    """
    words = [workable(c) for c in [c for c in frame if c.dtype == pl.String][:_COLUMNS]]
    numbers = [workable(c) for c in [c for c in frame if c.dtype.is_numeric()][:_COLUMNS]]
    for row in range(max(frame.height - _FOOT, 2), frame.height):
        is_labelled = all(_is_labelled(words, below) for below in range(row, frame.height))
        if not is_labelled and row < frame.height - 1:
            continue
        filled = (column[: row + 1] for column in numbers if column[row] is not None)
        columns = [column for column in filled if column.count() > 2]
        if is_labelled and any(_ends_in_sum(v, _ROUNDING) or _ends_in_mean(v) for v in columns):
            return row
        sums = sum(_ends_in_sum(v, 1e-9) and (v != 0).sum() > 4 for v in columns)
        if sums >= max(2, len(columns) / 2):
            return row
    return None


def _is_labelled(words: list[pl.Series], row: int) -> bool:
    return any(_LABEL.fullmatch(c[row] or "") and (c == c[row]).sum() == 1 for c in words)


def _ends_in_sum(values: pl.Series, tolerance: float) -> bool:
    rest: Any = values[:-1].mean()  # A sum of whole numbers could overflow.
    return bool(abs(values[-1] - rest * (values.count() - 1)) < tolerance * abs(values[-1]))


def _ends_in_mean(values: pl.Series) -> bool:
    # It is rounded to its last decimal place, but a whole number near the mean shows nothing.
    last, mean = np.float64(values[-1]), np.array(values[:-1].mean())
    places = next((at for at in range(9) if last == last.round(at)), 9)
    return bool(np.isclose(last, mean, 1e-9, 0.5 / 10**places if places else 0))
