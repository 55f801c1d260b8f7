"""Where a table starts in a grid of text, and what its columns are called."""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from manifit._runtime.errors import InputError, counted
from manifit._runtime.spelling import option
from manifit._table.dates import parse_dates
from manifit._table.frames import workable
from manifit._table.names import unused_name
from manifit._table.numbers import is_number
from manifit._table.read.options import Options, require_width
from manifit._table.text import MISSING_SPELLINGS

HEAD = 200  # records that show the layout
Record = tuple[int, list[str]]  # its line, and its cells


class Layout(NamedTuple):
    """``skipped`` counts the records above the data. A name may be empty."""

    skipped: int
    names: list[str]
    notes: list[str]


def layout_of(head: list[Record], options: Options) -> Layout:
    """Find the layout from the first records that are not blank."""
    if not head:
        raise InputError("it is empty, with no rows")
    header = options.header
    # A table that was read with no header is written out with the names that it was given.
    if header is None and head[0][1][0] != "column_1":
        header = options.earlier.header
    titles = _titles(head, header)
    first, *rest = (fields for _, fields in head[titles:])
    require_width(len(first))
    notes = [f"skipped {counted(titles, 'title line')} above the table"] if titles else []
    # R writes no name over its row names.
    short = len(rest) > 1 and all(len(fields) == len(first) + 1 and fields[-1] for fields in rest)
    names = ["", *first] if short else first
    if not (_is_header(names, rest) if header is None else header):
        guess = f"; if it holds names, pass {option('header', True)}" if header is None else ""
        notes.append(f"the first row is data, so the columns are called column_1 and so on{guess}")
        return Layout(titles, [""] * len(first), notes)
    if not rest:
        raise InputError("it has a header but no rows")
    return Layout(titles + 1, [names[0].strip() or "unnamed", *names[1:]], notes)


def _titles(head: list[Record], header: bool | None) -> int:
    """Count the leading records that are a title or a comment, and no part of the table."""
    width = Counter(len(fields) for _, fields in head).most_common(1)[0][0]
    for at, (_, fields) in enumerate(head[:-1]):
        filled = [field for field in fields if field.strip()]
        comment = fields[0].startswith("#") and len(fields) != width
        data = len(fields) == width and (header is False or is_number(filled[0]))
        # A lone name over the second of two columns is a header with an unnamed index.
        lone = len(filled) == 1 and width > 1 and (width > 2 or bool(fields[0].strip()))
        remark = len(filled) == 2 and width > 4 and not is_number(filled[0])
        if not (comment or ((lone or remark) and not data)):
            return at
    return 0


def _is_header(first: list[str], rest: list[list[str]]) -> bool:
    """A first row is data when it has a number or a date wherever the rows below have them."""
    # Names that are numbers, such as years or pandas' 0, 1, 2, rise in even steps.
    steps = {b - a for a, b in pairwise(int(cell) for cell in first if cell.strip().isdecimal())}
    if sum(map(is_number, first)) > 2 and len(steps) == 1 and steps.pop() > 0:
        return not all(cell.strip().isdecimal() for fields in rest for cell in fields[1:]) or (
            not is_number(first[0]) or first[:3] == ["0", "1", "2"]
        )
    below = [*zip(*(fields[:100] for fields in rest if len(fields) == len(first)), strict=True)]
    pairs = [
        (a.strip(), cells)
        for a, cells in zip(first, below, strict=False)
        if a.strip().lower() not in MISSING_SPELLINGS
    ]
    over_numbers = [cell for cell, cells in pairs if sum(map(is_number, cells)) * 2 > len(cells)]
    if over_numbers or not pairs:
        return not all(map(is_number, over_numbers or first))
    # Among words, a name does not come again in its own column.
    dated = parse_dates(pl.Series([cell for cell, _ in pairs]), None).is_not_null()
    return not all(date or cell in cells for (cell, cells), date in zip(pairs, dated, strict=True))


def named(columns: list[pl.Series], layout: Layout) -> tuple[dict[int, str], list[str]]:
    """Return a distinct name for each column, but none for an empty nameless one; and notes."""
    names: dict[int, str] = {}
    taken, notes = set[str](), [*layout.notes]
    for at, (name, column) in enumerate(zip(layout.names, columns, strict=True)):
        if name.strip() in ("", "unnamed") and column.null_count() == len(column):
            continue
        wanted = " ".join(name.split()) or f"column_{at + 1}"
        names[at] = unused_name(wanted, taken)
        taken.add(names[at])
        if names[at] != wanted:
            notes.append(f'another column called "{wanted}" was renamed "{names[at]}"')
    return names, notes


def has_content(cells: pl.DataFrame) -> pl.Series:
    """Return which rows are not blank."""
    found = pl.repeat(False, cells.height, eager=True)
    for column in map(workable, cells):
        text = column.dtype == pl.String
        found |= column.str.strip_chars().fill_null("") != "" if text else column.is_not_null()
        if found.all():
            break
    return found
