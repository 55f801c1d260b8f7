"""Rows that describe the others and are no data: units under the header, subtotals and totals."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import cast

import numpy as np
import polars as pl

from manifit._runtime.arrays import Array
from manifit._runtime.threads import parallel_map
from manifit._table.frames import workable
from manifit._table.numbers import is_number
from manifit._table.text import USUAL_MISSING

_SYMBOL = (
    r"(?:[kMGcdmµμunph]?(?:g|m|s|[lL]|mol|M|Pa|bar|Hz|Wh?|V|A|J|N|eV|cal|B|Ω|S|t|Eq|I?U)|"
    r"[°º] ?[CF]?|[CFK%‰$€£¥℃hd]"
    r"|(?i:deg ?[cf]?|mins?|secs?|hrs?|yrs?|lbs?|oz|ft|in|mi|mph|ha|pp[mb]|psi|rpm"
    r"|bpm|mmhg|db|pcs|usd|eur|gbp|chf|jpy|cny|percent|(?:year|month|week|day|hour|minute|second"
    r"|degree|pound|dollar|euro|mile|lit(?:re|er)|(?:kilo|centi|milli)?(?:gram|met(?:re|er)))s?))"
    r"(?:\^?-?[123]|⁻?[¹²³])?"
)
_UNIT = re.compile(rf"\(.+\)|\[.+\]|(?:1/)?{_SYMBOL}(?:[/·* ]{_SYMBOL}){{0,3}}")
# What a row of units has in a column that has no unit.
_NO_UNIT = re.compile(
    r"(?i)[-–—]*|units?:?|text|einheit|unité|单位|単位|[ymdhs]+(?:[-/.: ][ymdhs]+)+"
)
_LABEL = (
    r"(?i)^(?:(?:grand|sub|sous)[ -]?)?(?:totals?(?: [^ ]+){0,2}|.+ (?:sub-?)?total|total[et]s?"
    r"|(?:zwischen)?summe|suma?|average|mean|all|overall|(?:ins)?gesamt[a-z]*|totaal|razem|итого"
    r"|всего|.*[合小总總総][计計]|平均|[합소]계):?$"
)
_ROUNDING = 0.02  # by which a sum may differ, if its terms were rounded after it was taken
_SUBTOTAL_ROUNDING = 1e-3  # Less is allowed here, since each is compared with several sums.
_COLUMNS = 100  # that are looked at, of each type
_FOOT = 4  # rows, as for a total and an average
_ENDS = 250  # rows at each end of a whole table that show which columns have labels
_FEW_TERMS = 4  # A sum of no more rows is easily met by chance.
_STARTS = 200  # places from which a subtotal may count
_SUM_WORK = 40  # Polars adds up a cell in about the time of this many multiplications.
_MISSES = 10  # more labels without sums than with them, which show that the label is a category


def is_units(cells: list[str], below: list[list[str]]) -> bool:
    """Return whether a row has only dashes, or units over the numbers and no value elsewhere."""
    if re.fullmatch(r"[-–—\s]+", "".join(cells)):
        return True
    rows = [fields for fields in below if len(fields) == len(cells)]
    units = others = 0
    for at, cell in enumerate(map(str.strip, cells[:_COLUMNS])):
        is_unit = bool(_UNIT.fullmatch(cell))
        if cell.lower() in USUAL_MISSING or (_NO_UNIT.fullmatch(cell) and not is_unit):
            continue
        column = [own for row in rows if (own := row[at].strip()).lower() not in USUAL_MISSING]
        if is_number(cell) or cell in column:
            return False
        if 2 * sum(map(is_number, column)) > len(column):
            units, others = units + is_unit, others + (not is_unit)
        elif not is_unit or cell.isalnum():  # Over words, a bare symbol is likelier a word itself.
            return False
    return units > others


class Totals:
    """Finds the rows that sum up others, in a table or in its pieces one after another.

    Whoever gives it pieces sets ``goes_on`` for all but the last.
    """

    def __init__(self) -> None:
        self.goes_on = False
        self._names: list[str] = []  # of the first piece's columns of numbers
        self._sums = self._counts = np.zeros(0)  # of each, in the earlier pieces' rows of data
        self._rows = 0  # of data, in the earlier pieces
        # The rows of data so far and their sums, at each place where a group may begin.
        self._starts: list[tuple[int, Array]] = []

    @np.errstate(over="ignore", invalid="ignore")
    def rows_of(self, frame: pl.DataFrame) -> list[int]:
        """Return the rows of a typed frame that are subtotals or totals, in order."""
        is_whole = not (self.goes_on or self._names)
        numeric = {c.name: c for c in frame if c.dtype.is_numeric()}
        if not (numeric and frame.height):
            return []
        if not self._names:
            self._names = [*numeric][:_COLUMNS]
            self._sums = self._counts = np.zeros(len(self._names))
        absent = pl.repeat(None, frame.height, dtype=pl.Float64, eager=True)
        numbers = [workable(numeric.get(name, absent)) for name in self._names]
        labels = _label_columns(frame, is_whole)
        labelled = sorted({row for rows in labels for row in rows})
        found = self._subtotals(numbers, labelled) if labelled else []
        kept = rows_besides(found, frame.height) if found else None
        numbers = numbers if kept is None else [column.gather(kept) for column in numbers]
        if self.goes_on:
            self._rows += frame.height - len(found)
            self._sums = self._sums + [_sum(column) for column in numbers]
            self._counts = self._counts + [column.count() for column in numbers]
            return found
        # The foot is the last row, or the run of labelled rows that ends the table.
        foot = frame.height
        while foot > frame.height - _FOOT and any(_is_label(own, foot - 1) for own in labels):
            foot -= 1
        for row in range(min(foot, frame.height - 1), frame.height):
            place = row - bisect_left(found, row)
            if row in found or self._is_total(numbers, place, is_labelled=row >= foot):
                return sorted({*found, *range(row, frame.height)})
        return found

    def _subtotals(self, numbers: list[pl.Series], labelled: list[int]) -> list[int]:
        """Return the labelled rows in which half of the numbers are the sums of a group above.

        A group begins at the top or after a labelled row, so it may hold smaller groups.
        """
        floats = [column.cast(pl.Float64) for column in numbers]
        cells = np.column_stack([column.gather(labelled).to_numpy() for column in floats])
        through = np.column_stack([c.fill_null(0).cum_sum().gather(labelled) for c in floats])
        found: list[int] = []
        starts = self._starts or [(0, np.zeros(len(numbers)))]
        before, of_several, evidence = self._sums, 0, 0
        for seen, (row, own, sums) in enumerate(zip(labelled, cells, through, strict=True)):
            if seen - 2 * len(found) > _MISSES:
                return []
            terms, above = np.nan_to_num(own), self._rows + row - len(found)
            errors = abs(before + sums - terms - np.array([start[1] for start in starts]) - own)
            matches = (errors < _SUBTOTAL_ROUNDING * abs(own)).sum(axis=1)
            if len(fitting := np.flatnonzero(2 * matches >= max(np.count_nonzero(terms), 1))):
                found.append(row)
                before, starts = before - terms, starts[: fitting[-1] + 1]
                is_long = above - starts[-1][0] > _FEW_TERMS
                evidence += matches[fitting[-1]] + (is_long or np.isnan(own).any())
                of_several += above - starts[-1][0] > 1
            latest = (self._rows + row + 1 - len(found), before + sums)
            starts = [starts[0], *starts[1:][-_STARTS:], latest]
        # A few labels may fit by chance, and a copy of the one row above shows nothing.
        claimed = {*found, *(row for row in labelled if row < len(numbers[0]) - _FOOT // 2)}
        is_shown = 4 * len(found) >= 3 * len(claimed) and 3 * of_several >= max(len(found), 1)
        is_shown &= evidence > 1  # One short sum in a row that is otherwise full may be chance.
        if not (is_shown or (self._starts and found)):
            return []
        self._starts = starts
        return found

    def _is_total(self, numbers: list[pl.Series], row: int, is_labelled: bool) -> bool:
        """Return whether a row at the foot sums up all the rows above it.

        One column whose sum or mean is there confirms a label such as "Total". With no such label
        it takes the sums of two columns, and of most, since a single one may be chance.
        """
        filled = exact = 0
        sums = parallel_map(lambda column: _sum(column[:row]), numbers, step_work=_SUM_WORK * row)
        for column, total, count in zip(numbers, self._sums + sums, self._counts, strict=True):
            above, last = column[:row], column[row]
            count = count + above.count()
            if last is None or count < 2:
                continue
            error = abs(last - total)
            if is_labelled and (error < _ROUNDING * abs(last) or _is_mean(last, total / count)):
                return True
            filled += 1
            exact += error < 1e-9 * abs(last) and (above != 0).sum() + self._rows > 3
        return exact >= max(2, filled / 2)


def rows_besides(rows: Sequence[int], height: int) -> Array:
    """Return the other rows of a table of this height."""
    return np.delete(np.arange(height), rows)


def _label_columns(frame: pl.DataFrame, is_whole: bool) -> list[dict[int, str]]:
    """Return the labels such as "Total" by their rows, for each column that has any."""
    words = [workable(c) for c in [c for c in frame if c.dtype == pl.String][:_COLUMNS]]
    if is_whole and frame.height > 2 * _ENDS:
        words = [c for c in words if pl.concat([c[:_ENDS], c[-_ENDS:]]).str.contains(_LABEL).any()]
    places = [column.str.contains(_LABEL).arg_true() for column in words]
    return [
        dict(zip(rows.to_list(), column.gather(rows).to_list(), strict=True))
        for column, rows in zip(words, places, strict=True)
        if len(rows)
    ]


def _is_label(labels: dict[int, str], row: int) -> bool:
    """Return whether a row has a label that stands only once in its column."""
    return row in labels and [*labels.values()].count(labels[row]) == 1


def _sum(column: pl.Series) -> float:
    return cast(float, column.mean() or 0.0) * column.count()  # Whole numbers could overflow.


def _is_mean(cell: float, mean: float) -> bool:
    # It is rounded to its last decimal place, but a whole number near the mean shows nothing.
    last = np.float64(cell)
    places = next((at for at in range(9) if last == last.round(at)), 9)
    return bool(np.isclose(last, mean, 1e-9, 0.5 / 10**places if places else 0))
