"""Where a table starts in a grid of text, and what its columns are called."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from manifit._runtime.errors import InputError, counted, listing
from manifit._runtime.spelling import option
from manifit._table.dates import parse_dates
from manifit._table.frames import workable
from manifit._table.names import unused_name
from manifit._table.numbers import is_number
from manifit._table.read.not_data import is_units
from manifit._table.read.options import Options, require_width
from manifit._table.text import MISSING_SPELLINGS

HEAD = 200  # records that show the layout
_TITLES = 10  # records among which a header is sought
_YEAR = re.compile(r"(?:19|20)\d\d|2100")
Record = tuple[int, list[str]]  # its line, and its cells


class Layout(NamedTuple):
    """``skipped`` counts the records above the data. A name may be empty."""

    skipped: int
    names: list[str]
    notes: list[str]


def layout_of(head: list[Record], options: Options, row_names: bool = False) -> Layout:
    """Find the layout from the first records that are not blank.

    ``row_names`` says whether the text looks like R's, which has no name over those.
    """
    if not head:
        raise InputError("it is empty, with no rows")
    header = options.header
    # A table that was read with no header is written out with the names that it was given.
    if header is None and head[0][1][0] != "column_1":
        header = options.earlier.header
    titles = _titles(head, header)
    if header is None and not _has_units(head[titles:]):
        titles += _wide_titles(head[titles:])
    first, *rest = (fields for _, fields in head[titles:])
    units = [rest.pop(0)] if header is not False and _has_units(head[titles:]) else []
    require_width(len(first))
    notes = [f"skipped {counted(titles, 'title line')} above the table"] if titles else []
    short = len(rest) > 1 and all(len(fields) == len(first) + 1 and fields[-1] for fields in rest)
    if short and not (row_names and _are_row_names([fields[0] for fields in rest])):
        raise InputError(
            f"line {head[titles][0]:,} has {counted(len(first), 'name')}, but the rows have "
            f"{len(first) + 1:,} cells; add the name that is missing"
        )
    names = ["", *first] if short else first
    if not (_is_header(names, rest) if header is None else header):
        guess = f"; if it holds names, pass {option('header', True)}" if header is None else ""
        notes.append(f"the first row is data, so the columns are called column_1 and so on{guess}")
        return Layout(titles, [""] * len(first), notes)
    if not rest:
        raise InputError("it has a header but no rows")
    for cells in units:
        shown = listing([cell.strip() for cell in cells if cell.strip()])
        notes.append(f"left out the row of units under the header: {shown}")
    return Layout(titles + 1 + len(units), [names[0].strip() or "unnamed", *names[1:]], notes)


def _has_units(head: list[Record]) -> bool:
    """Return whether the first record is a row of names, with their units on the next line."""
    if len(head) < 3:
        return False
    (line, names), (next_line, cells), *rest = head
    is_next = next_line == line + 1 + "".join(names).count("\n") and len(cells) == len(names)
    below = [fields for _, fields in rest]
    return is_next and is_units(cells, below) and _is_header(names, below)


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


def _wide_titles(head: list[Record]) -> int:
    """Count the leading records that have several cells, but stand over a row of names."""
    for at in range(1, min(_TITLES, len(head) - 2)):
        (line, above), (next_line, names) = head[at - 1 : at + 1]
        rest = [fields for _, fields in head[at + 1 :] if len(fields) == len(names)]
        columns = [*zip(*(fields[:100] for fields in rest), strict=True)]
        numeric = [k for k, cells in enumerate(columns) if _are_numbers(cells)]
        words = [names[k].strip() for k in numeric]
        if not numeric or len(rest) < 2:
            continue
        are_words = all(word[:1].isalpha() for word in words)
        if not (are_words or _is_axis(names, rest)):
            if len(names) == len(head[-1][1]) and any(map(is_number, words)):
                break  # This is data.
            continue
        distinct = {name.strip().lower() for name in names} - {*MISSING_SPELLINGS}
        if len(distinct) < len(names) or any(map(tuple.__contains__, columns, names)):
            continue
        # The line above is set apart or has a date, or it is a sentence that was cut at its commas.
        is_cut = all(c.startswith(" ") for c in above[1:]) and not names[-1].startswith(" ")
        is_apart = next_line > line + 1 or len(above) != len(names) or "" in above[1:]
        # Without that, one word may be a stray among the numbers, and short ones may be units.
        are_names = are_words and len(words) > 1 and sum(map(len, words)) > 2.5 * len(words)
        is_dated = parse_dates(pl.Series(above), None).is_not_null().any()
        if is_cut or is_apart or is_dated or are_names:
            return at
    return 0


def _are_numbers(cells: tuple[str, ...]) -> bool:
    return sum(map(is_number, cells)) * 2 > len(cells)


def _are_row_names(cells: list[str]) -> bool:
    """Return whether the cells are distinct, and are words or row numbers."""
    if all(map(str.isdecimal, cells)):
        return len({*cells}) == len(cells)
    dated = parse_dates(pl.Series(cells), None).is_not_null().any()
    return len({*cells}) == len(cells) and not dated and not all(map(is_number, cells))


def _is_axis(first: list[str], rest: list[list[str]]) -> bool:
    """Return whether a row's numbers are names: years, or points in order such as wavelengths."""
    places = [at for at, cell in enumerate(first[:100]) if is_number(cell)]
    rows = [[fields[at].strip() for at in places] for fields in rest if len(fields) == len(first)]
    names, below = [first[at].strip() for at in places], [c for row in rows for c in row if c]
    if not below or not _is_in_order(names):
        return False
    if all(map(_YEAR.fullmatch, names)):
        unlike = not any(map(str.isdecimal, below))
        return unlike or (
            len(names) > 1 and sum(map(bool, map(_YEAR.fullmatch, below))) * 4 < len(below)
        )
    return len(names) > 6 and not any(map(_is_in_order, rows))


def _is_in_order(cells: list[str]) -> bool:
    numbers = pl.Series(cells, dtype=pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
    steps = numbers.diff().drop_nulls()
    return not numbers.has_nulls() and ((steps > 0).all() or (steps < 0).all())


def _is_header(first: list[str], rest: list[list[str]]) -> bool:
    """A first row is data when it has a number or a date wherever the rows below have them."""
    if _is_axis(first, rest):
        return True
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
    over_numbers = [cell for cell, cells in pairs if _are_numbers(cells)]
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
