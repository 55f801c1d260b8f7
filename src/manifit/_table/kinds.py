"""Guess what kind of thing a column holds. Each kind in ``USED`` has an encoder in ``encode``."""

import re
from collections.abc import Mapping

import numpy as np
import polars as pl

from manifit._runtime.arrays import Array
from manifit._runtime.errors import listing
from manifit._runtime.spelling import by_caller
from manifit._table.clock_times import parse_seconds
from manifit._table.columns import TRUTHS
from manifit._table.dates import date_order, parse_dates
from manifit._table.frames import is_vector, workable
from manifit._table.text import (
    MISSING_SPELLINGS,
    counted_levels,
    differs_only_in_case,
    is_code,
    levels,
    repeats,
)

NUMBER, CATEGORY, CODE, BOOLEAN = "number", "category", "code", "boolean"
DATE, VECTOR, TEXT = "date", "vector", "text"
USED = (NUMBER, CATEGORY, CODE, BOOLEAN, DATE, VECTOR, TEXT)
CONSTANT, IDENTIFIER, IGNORED = "constant", "identifier or free text", "ignore"
# A character of a script that puts no spaces between its words.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"

_FEWEST_WORDS = 2.5  # in the average cell of free text. People's names have fewer.
_MOST_CLASSES = 20  # Whole numbers with more distinct values than this are taken for quantities.
_MOST_LABELS = (
    12  # A scale with up to this many values loses nothing by being taken for a category.
)
_COMMON_ROWS = 5  # A level with this many rows is worth a feature, however many others there are.
_SOME, _MOST = 0.1, 0.8  # shares of the rows, that such levels may hold
_MOSTLY = 0.9  # Text with this share of numbers, or of dates, is such a column with faults in it.
_SAMPLE = 2000  # cells that show whether it is worth parsing them all
_ID_NAME = re.compile(r"(?i:^(id|index|row|column_1)$|[ _.-]id$)|[a-z]I[Dd]$")
# The whole word "number" may name a quantity, such as the Reynolds number, so it needs an owner.
_OWNERS = "patient|customer|client|member|student|employee|account|card|policy|order|invoice|serial"
_SERIAL_NAME = re.compile(
    rf"(?i:(^|[ _.-])(no|nr|key|mrn|ssn|phone|telephone)\.?$|({_OWNERS}|phone)[ _.-]?num(ber)?$)"
    r"|#$|[a-z]No$"
)
_SERIAL_DIGITS = 4  # A name such as "cell no" may be a count's, but counts vary in length.
_UNNAMED = re.compile(r"(?i)^unnamed(: 0)?$")


def kind_of(column: pl.Series) -> str:
    """Return one of ``USED``, or the reason to set the column aside."""
    column = workable(column)
    if column.dtype.is_nested():
        return VECTOR if is_vector(column) else IDENTIFIER
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return _kind_of_text(column)
    if _is_constant(column.head(_SAMPLE)) and _is_constant(column):
        is_tick_box = 0 < len(_known(column)) < len(column) and column.dtype != pl.Duration
        return CATEGORY if is_tick_box else CONSTANT
    if column.dtype == pl.Boolean:
        return BOOLEAN
    if column.dtype in (pl.Date, pl.Datetime):
        return DATE
    if column.dtype.is_numeric() and _numbers_the_rows(column):
        return IDENTIFIER
    return _kind_of_text(column) if _floats_would_merge(column) else NUMBER


def _floats_would_merge(column: pl.Series) -> bool:
    """Return whether whole numbers differ mainly in digits that a float lacks, as keys do."""
    if not column.dtype.is_integer() or max(-column.min(), column.max()) <= 2**53:  # type: ignore[operator, type-var]
        return False
    return column.cast(pl.Float64).n_unique() < _MOSTLY * column.n_unique()


def _is_constant(column: pl.Series) -> bool:
    least = column.min()
    return least == column.max() or least != least  # The second is true if all are NaN.


def _known(column: pl.Series) -> pl.Series:
    return (column.drop_nans() if column.dtype.is_float() else column).drop_nulls()


def _numbers_the_rows(column: pl.Series) -> bool:
    is_id = _ID_NAME.search(column.name)
    if not (is_id or _UNNAMED.match(column.name) or _SERIAL_NAME.search(column.name)):
        return False
    known = _known(column)
    if not (known == known.round()).all():
        return False
    # The first column of a table with no names may be data, unless it just counts.
    if column.name == "column_1":
        return bool((column.diff() == 1).all())
    if _UNNAMED.match(column.name):
        return True
    # Real identifiers recur now and then, as when a patient comes back.
    return known.n_unique() >= _MOST * len(known) and bool(is_id or _are_equally_long(known))


def _are_equally_long(numbers: pl.Series) -> bool:
    least, most = (f"{own:.0f}" for own in numbers.sort()[[0, -1]])
    return len(least) == len(most) >= _SERIAL_DIGITS


def _kind_of_text(column: pl.Series) -> str:
    # Where values repeat, counting them is quicker than finding each row's level.
    values = None if repeats(column) else levels(column).drop_nulls()
    tally = counted_levels(column) if values is None else values.alias("level").value_counts()
    distinct, counts = tally
    if len(distinct) <= 1:  # One label and missing values is a tick box.
        varies = 0 < counts.sum() < len(column) or differs_only_in_case(column)
        return CATEGORY if varies else CONSTANT
    if len(distinct) == 2 and any({*distinct} == {*pair} for pair in TRUTHS):
        return BOOLEAN
    if column.dtype == pl.String and distinct.str.contains(r"\d").any():
        values = levels(column).drop_nulls() if values is None else values
        # Among numbers or dates, a word such as "NA" can only be a missing value.
        if kind := _parsed_kind(values.filter(~values.is_in([*MISSING_SPELLINGS]))):
            return kind
    return IDENTIFIER if _is_open_ended(column, tally, _SOME) else CATEGORY


def _is_open_ended(column: pl.Series, tally: pl.DataFrame, share: float) -> bool:
    """Return whether the counted levels are many or long, and common ones hold under this share.

    Prose has its stock phrases too, so there they must hold most of the rows.
    """
    distinct, counts = tally
    rows = int(counts.sum())
    many = len(distinct) > max(rows / 2, 10) or len(distinct) == len(column) > 4
    may_be_prose = column.dtype == pl.String and len(distinct) > 50
    is_prose = may_be_prose and distinct.str.count_matches(" ").mean() > 5  # type: ignore[operator]
    if not (many or is_prose):
        return False
    common = counts.filter(counts >= _COMMON_ROWS)
    return len(common) < 2 or common.sum() < (_MOST if is_prose else share) * rows


def _parsed_kind(values: pl.Series) -> str | None:
    """Return the kind of text that spells numbers, times or dates, or None for other text."""
    if values.head(_SAMPLE).n_unique() < 2 and values.n_unique() < 2:
        return None
    parsed = values.cast(pl.Float64, strict=False)
    if _mostly(values, parsed) and not is_code(values):
        if _are_labels(values, parsed):
            return None
        if values.str.contains(r"^\d+$").all():
            return kind_of(values.cast(pl.Int64)) if (parsed < 9e18).all() else None
        return NUMBER
    sample = values.gather_every(len(values) // _SAMPLE + 1)
    if _mostly(sample, parse_dates(sample, date_order(sample))):
        return DATE
    return NUMBER if not parse_seconds(sample).null_count() else None


def _are_labels(text: pl.Series, parsed: pl.Series) -> bool:
    """Return whether words among whole numbers belong there, as with 9, 10, 11 and "other"."""
    words = text.filter(parsed.is_null())
    if not len(words) or not (parsed == parsed.round()).all():
        return False
    if text.n_unique() <= _MOST_LABELS and len(words) > 1 and len(text) >= 5 * text.n_unique():
        return True
    return words.str.contains(r"^[a-z]\d+$|^\d+[a-f]$").all()  # such as house number 136A


def _mostly(text: pl.Series, parsed: pl.Series) -> bool:
    """Return whether the cells that did not parse are few, or a word or two among many values."""
    good = len(text) - parsed.null_count()
    if good >= _MOSTLY * len(text) or good == len(text) - 1 > 2:
        return True
    return good > 20 and parsed.n_unique() > 20 and text.filter(parsed.is_null()).n_unique() <= 2


def free_texts(kinds: Mapping[str, str], columns: Mapping[str, pl.Series]) -> list[str]:
    """Return the columns that hold several words in a cell, and whose cells seldom repeat."""

    def is_free(column: pl.Series, kind: str) -> bool:
        if kind not in (IDENTIFIER, CATEGORY) or not _is_wordy(column):
            return False
        return kind == IDENTIFIER or _is_open_ended(column, counted_levels(column), _MOST)

    return [name for name, kind in kinds.items() if is_free(workable(columns[name]), kind)]


def _is_wordy(column: pl.Series) -> bool:
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return False
    cells = column.drop_nulls().cast(pl.String)
    sample = cells.gather_every(len(cells) // _SAMPLE + 1)
    counts = sample.str.count_matches(rf"{UNSPACED}{{1,2}}|[\S--{UNSPACED}]+").to_numpy()
    return bool(counts.any() and counts[counts > 0].mean() >= _FEWEST_WORDS)


def looks_like_classes(values: Array) -> bool:
    """Return whether a target is classes: anything but numbers, or a few whole ones."""
    if values.dtype.kind not in "iuf":
        return True
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= 2:
        return bool((distinct == distinct.round()).all())
    few = len(distinct) <= min(_MOST_CLASSES, len(values) // 4)
    # A count thins out towards its largest values, until some of them occur only once.
    long_tail = len(distinct) > 3 and counts.min() == 1 and counts[-2:].max() < counts.max() / 4
    return few and not long_tail and bool((distinct == distinct.round()).all())


def set_aside(kinds: Mapping[str, str], columns: Mapping[str, pl.Series]) -> list[str]:
    """Return a note for each reason that columns were set aside."""
    names = {why: [n for n, kind in kinds.items() if kind == why] for why in (CONSTANT, IDENTIFIER)}
    remedy = f"to use such a column, give its kind with {by_caller('types=', '--type')}"
    if texts := free_texts(kinds, columns):
        named = by_caller(f'types={{"{texts[0]}": "text"}}', f'--type "{texts[0]}=text"')
        remedy += f"; for free text that is {named}"
    notes = [f"set aside as {why}: {listing(found)}" for why, found in names.items() if found]
    return [*notes, remedy] if names[IDENTIFIER] else notes
