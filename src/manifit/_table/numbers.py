"""Numbers in text, under either decimal mark, with thousands separators, currency or percent."""

import math
import re
from typing import Any, cast

import polars as pl

from manifit._table.text import is_code

_SPACES = " \u00a0\u202f'’"
_GROUPING = {".": f"[,{_SPACES}]", ",": f"[.{_SPACES}]"}
_CURRENCY = "(?:(?:R|US|HK|NT)[$]|[$£¥฿₠-₿元円원]|zł|Kč|kr)"
# Keyboards for Chinese and Japanese type ASCII's signs at full width. NFKC would make 10² 102.
_WIDE = {chr(code + 0xFEE0): chr(code) for code in range(33, 127)} | {
    "￥": "¥",
    "￦": "₩",
    "　": " ",
}
_NARROWING = str.maketrans(_WIDE)
_FORMS = {
    mark: rf"^(?:{_CURRENCY}\s?)?[-+−(]?(?:{_CURRENCY}\s?)?"
    rf"(?:(?:[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[0-9]+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    rf"(?:[eE][-+]?[0-9]+)?(?:\s?(?:{_CURRENCY}|%))?[-)]?$"
    for mark, group in _GROUPING.items()
}
_EITHER = re.compile("|".join(_FORMS.values()))
_ONLY_POINT = re.compile(f"(?!{_FORMS[',']}){_FORMS['.']}")


def half_width(text: pl.Series) -> pl.Series:
    """Return the cells with ASCII for its full-width forms, such as １５０."""
    return text.str.replace_many(_WIDE) if text.str.contains("[　！-￦]").any() else text


def is_number(cell: str) -> bool:
    """Return whether a cell is a number under either decimal mark."""
    narrow = cell if cell.isascii() else cell.translate(_NARROWING)
    return bool(_EITHER.match(narrow.strip()))


def fits(text: pl.Series, mark: str) -> pl.Series:
    """Return which cells are numbers under this decimal mark."""
    text = half_width(text)
    balanced = text.str.contains("(", literal=True) == text.str.ends_with(")")
    return text.str.contains(_FORMS[mark]) & balanced


def proven_mark(text: pl.Series) -> str | None:
    """Return the mark under which more of the cells are numbers, if there is one."""
    points, commas = (fits(text, mark).sum() for mark in ".,")
    return None if points == commas else "." if points > commas else ","


def plainly(text: pl.Series, mark: str) -> pl.Series:
    """Rewrite the numbers among the cells as a program writes them, and keep the other cells."""
    cells = half_width(text)
    digits = cells.str.replace_all(f"{_GROUPING[mark]}|{_CURRENCY}|[%)]", "").str.replace(",", ".")
    digits = digits.str.replace("^[−(]", "-").str.replace("^(.*)-$", "-$1")
    if (percent := cells.str.contains("%", literal=True).fill_null(False)).any():
        digits = (digits + "e-2").zip_with(percent, digits)
    return digits.zip_with(fits(text, mark).fill_null(False), text)


def narrowest(text: pl.Series) -> pl.Series | None:
    """Return the cells as integers or floats, or None unless all are numbers. Codes stay text."""
    for cells in (text.head(100), text):
        numbers = cells.cast(pl.Float64, strict=False)
        if numbers.null_count() > cells.null_count():
            return None
    whole = text.cast(pl.Int64, strict=False)
    if whole.null_count() == text.null_count():
        return text if is_code(text) else whole
    # Digits too many for an integer are a serial number, which a float would round.
    if cast(float, numbers.max()) >= 2**63 and text.str.contains(r"^\d+$").all():
        return text
    return numbers.fill_nan(None) if math.isnan(numbers.sum()) else numbers  # The sum is quicker.


def plain_type(sample: pl.Series) -> Any:
    """Return the type to parse a column as, which is text if its first cells leave any doubt."""
    found = narrowest(sample) if sample.null_count() < len(sample) else None
    if found is None:
        return pl.String
    sure = found.dtype.is_integer() or any(_ONLY_POINT.match(c) for c in sample.head(200) if c)
    return found.dtype if sure else pl.String
