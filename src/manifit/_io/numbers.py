"""Which columns of text are numbers, under the file's decimal mark and thousands separators."""

import re

import polars as pl

from manifit._core.errors import InputError
from manifit._core.frames import is_code, tidy_text

_SPACES = " \u00a0\u202f'’"
_GROUPING = {".": f"[,{_SPACES}]", ",": f"[.{_SPACES}]"}
_FORMS = {
    mark: rf"^[-+−]?(?:(?:[1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
    r"(?:[eE][-+]?\d+)?$"
    for mark, group in _GROUPING.items()
}


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return any(re.match(form, cell.strip()) for form in _FORMS.values())


def typed_columns(cells: pl.DataFrame, decimal: str | None, separator: str) -> pl.DataFrame:
    """Numbers as numbers, other text without padding, and gaps as nulls."""
    if decimal not in (None, *_FORMS):
        raise InputError(f'the decimal mark must be "." or ",", not {decimal!r}')
    plain = cells.cast(pl.Float64, strict=False)
    columns, doubtful = {}, {}
    for text, numbers in zip(cells, plain, strict=True):
        if numbers.null_count() > text.null_count():
            text = tidy_text(text)
            numbers = text.cast(pl.Float64, strict=False)
        columns[text.name] = text
        if numbers.null_count() == text.null_count():
            columns[text.name] = _narrowest(text, numbers)
        elif marks := _possible_marks(text):
            doubtful[text.name] = text, marks
    if doubtful or decimal == ",":
        mark = decimal or _decimal_mark(cells, doubtful, separator)
        # Under a decimal comma, what looked like 1.234 is a thousand and more.
        for name in cells.columns if mark == "," else doubtful:
            text = tidy_text(cells[name])
            if marks := _possible_marks(text):
                columns[name] = _parsed(text, mark if mark in marks else marks[0])
    return pl.DataFrame(columns)


def _possible_marks(text: pl.Series) -> list[str]:
    return [mark for mark, form in _FORMS.items() if text.str.contains(form).all()]


def _decimal_mark(
    cells: pl.DataFrame, doubtful: dict[str, tuple[pl.Series, list[str]]], separator: str
) -> str:
    """The mark that some column proves, or that the separator implies."""
    for marks in (
        *(marks for _, marks in doubtful.values()),
        *(_possible_marks(tidy_text(column)) for column in cells),
    ):
        if len(marks) == 1:
            return marks[0]
    for name, (text, _) in doubtful.items():
        if separator != "," and len(commas := text.filter(text.str.contains(","))):
            raise InputError(
                f'column "{name}": the comma in "{commas[0]}" may mark decimals or thousands; '
                'pass --decimal "," or --decimal "."'
            )
    return "."


def _parsed(text: pl.Series, mark: str) -> pl.Series:
    text = text.str.replace_all(_GROUPING[mark], "").str.replace(",", ".").str.replace("−", "-")
    return _narrowest(text, text.cast(pl.Float64, strict=False))


def _narrowest(text: pl.Series, numbers: pl.Series) -> pl.Series:
    whole = text.cast(pl.Int64, strict=False)
    if whole.null_count() > text.null_count():
        return numbers.fill_nan(None)
    return text if is_code(text) else whole
