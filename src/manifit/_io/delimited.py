"""CSV and its kin, as people save them.

Polars parses the cells. It does not count lines, and pads a short row silently, so the standard
library's slower reader finds the layout from the first lines and names the line of any fault.
"""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice, pairwise

import polars as pl
from charset_normalizer import from_bytes

from manifit._core.errors import InputError, counted
from manifit._core.frames import GAPS, unused_name
from manifit._io.numbers import is_number, typed_columns
from manifit._io.table import Table

_SEPARATORS = "\t;,|"  # in order of preference: a comma may well be a decimal mark
_HEAD = 200  # records that show the layout
Record = tuple[int, list[str]]


def read_delimited(data: bytes, source: str, decimal: str | None) -> Table:
    """Read the table in ``data``."""
    decoded = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise InputError("it is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8 CSV")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    separator, head = max(((s, _head(text, s)) for s in _SEPARATORS), key=lambda c: _fit(c[1]))
    if not head:
        raise InputError("it is empty, with no rows")
    titles = _titles(head)
    first_line, first = head[titles]
    notes = [f"skipped {counted(titles, 'title line')} above the table"] if titles else []
    body = text.split("\n", first_line - 1)[-1]

    def records() -> Iterator[Record]:
        return _records(body, separator, first_line)

    cells = _cells(body, separator, len(first), records)
    headed = _is_header(first, [fields for _, fields in head[titles + 1 :]])
    if not headed:
        notes.append(
            "the first row is data, so the columns are called column_1, column_2 and so on"
        )
    cells = cells.slice(int(headed))
    if not cells.height:
        raise InputError("it has a header but no rows")
    cells = _named(cells, first if headed else [""] * len(first), notes)

    def place(row: int) -> str:
        return f"line {next(islice(records(), row + headed, None))[0]:,}"

    frame = typed_columns(cells, decimal, separator)
    return Table(frame, None, source, tuple(notes), _text=cells, _place=place)


def _records(text: str, separator: str, first_line: int = 1) -> Iterator[Record]:
    """Each record that is not blank, with the line that it starts on."""
    reader, line = csv.reader(io.StringIO(text), delimiter=separator), first_line
    try:
        for fields in reader:
            if any(field.strip() for field in fields):
                yield line, fields
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"line {line:,}: a quote is never closed, or a cell is too long"
        ) from error


def _head(text: str, separator: str) -> list[Record]:
    start = text[: 1 << 22]
    records = list(islice(_records(start, separator), _HEAD)) if separator in start + "," else []
    return records[:-1] if len(start) < len(text) and len(records) > 1 else records


def _fit(head: list[Record]) -> tuple[float, bool]:
    """How evenly a separator splits the lines."""
    widths = Counter(len(fields) for _, fields in head if len(fields) > 1)
    share = max(widths.values()) / len(head) if widths else 0
    return (share if share > 0.4 else 0), bool(head)


def _titles(head: list[Record]) -> int:
    """The leading records that are a title or a comment, and no part of the table."""
    width = Counter(len(fields) for _, fields in head).most_common(1)[0][0]
    for at, (_, fields) in enumerate(head[:-1]):
        alone = not any(field.strip() for field in fields[1:])
        comment = fields[0].startswith("#") and len(fields) != width
        if not (comment or (alone and width > 1)):
            return at
    return 0


def _is_header(first: list[str], rest: list[list[str]]) -> bool:
    """A first row is data when it has a number wherever the rows below have numbers."""
    # Names that are numbers, such as years or pandas' 0, 1, 2, rise in even steps.
    steps = {b - a for a, b in pairwise(int(cell) for cell in first if cell.strip().isdecimal())}
    if sum(map(is_number, first)) > 2 and len(steps) == 1 and steps.pop() > 0:
        return not all(cell.strip().isdecimal() for fields in rest for cell in fields[1:]) or (
            not is_number(first[0]) or first[:3] == ["0", "1", "2"]
        )
    below = zip(*(fields for fields in rest if len(fields) == len(first)), strict=True)
    over_numbers = [
        cell
        for cell, cells in zip(first, below, strict=False)
        if sum(map(is_number, cells)) * 2 > len(cells) and cell.strip().lower() not in GAPS
    ]
    return not all(map(is_number, over_numbers or first))


def _cells(
    body: str, separator: str, width: int, records: Callable[[], Iterator[Record]]
) -> pl.DataFrame:
    """Every cell as text, without blank rows."""

    def require_even() -> None:
        for line, fields in records():
            if len(fields) != width:
                raise InputError(
                    f"line {line:,} has {counted(len(fields), 'cell')}, but the table has "
                    f"{counted(width, 'column')}; look there for a stray separator or quote"
                )

    schema = {str(column): pl.String for column in range(width)}
    try:
        cells = pl.read_csv(body.encode(), has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError as error:
        require_even()
        raise InputError(f"a quote is out of place: {str(error).splitlines()[0]}") from error
    if cells[:, -1].null_count():
        require_even()
    maybe_blank = cells[:, 0].str.strip_chars().fill_null("") == ""
    if not maybe_blank.any():
        return cells
    return cells.filter(pl.any_horizontal(pl.all().str.strip_chars().fill_null("") != ""))


def _named(cells: pl.DataFrame, header: list[str], notes: list[str]) -> pl.DataFrame:
    """Give each column a name of its own, and drop those that only a trailing separator made."""
    columns: dict[str, pl.Series] = {}
    for number, (name, column) in enumerate(zip(header, cells, strict=True), 1):
        if not name.strip() and column.null_count() == len(column):
            continue
        wanted = name.strip() or f"column_{number}"
        name = unused_name(wanted, columns)
        if name != wanted:
            notes.append(f'another column called "{wanted}" was renamed "{name}"')
        columns[name] = column
    return pl.DataFrame(columns)
