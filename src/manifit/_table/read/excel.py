"""A sheet of a workbook, which fastexcel parses."""

import datetime
import io
import logging
import re
import zipfile
from functools import partial
from typing import Any

import fastexcel
import polars as pl

from manifit._runtime.errors import listing, unknown_name
from manifit._runtime.spelling import option
from manifit._table.read.cells import typed_table, without_totals
from manifit._table.read.layout import HEAD, has_content, layout_of, named
from manifit._table.read.missing import blank_rows_note
from manifit._table.read.not_data import Totals
from manifit._table.read.options import Options
from manifit._table.table import Table
from manifit._table.text import SPREADSHEET_ERRORS

# It logs a line for each empty column.
logging.getLogger("fastexcel.types.dtype").setLevel(logging.ERROR)

_ERROR = re.compile(rb"<v>#(?:[A-Z]+[!?]|GETTING_DATA)</v>")
_SHOWN_ERROR = rf"(?i)^(?:{'|'.join(map(pl.escape_regex, SPREADSHEET_ERRORS))}|#N/A|Err:\d{{3}})$"
_DAY_ZERO = datetime.date(1899, 12, 31)  # on which fastexcel puts a time of day


def read_excel(data: bytes, source: str, options: Options) -> Table:
    """Read the chosen sheet, or else the first that is more than a few notes."""
    try:
        return _read(fastexcel.read_excel(_with_known_errors(data)), source, options)
    except fastexcel.FastExcelError as error:
        raise ValueError(str(error).splitlines()[0]) from error


def _with_known_errors(data: bytes) -> bytes:
    """Return an ``.xlsx`` with #N/A for errors such as #SPILL!, which fastexcel cannot parse."""
    if not data.startswith(b"PK"):
        return data
    with zipfile.ZipFile(io.BytesIO(data)) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    if not any(map(_ERROR.search, parts.values())):
        return data
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as book:
        for name, part in parts.items():
            book.writestr(name, _ERROR.sub(b"<v>#N/A</v>", part))
    return copy.getvalue()


def _read(book: Any, source: str, options: Options) -> Table:
    def cells(sheet: str, skip: int = 0, **more: Any) -> pl.DataFrame:
        return book.load_sheet(sheet, header_row=None, skip_rows=skip, **more).to_polars()

    earlier = str(options.earlier.sheet)  # A new workbook may have only the sheet that is wanted.
    has_earlier = earlier in (*book.sheet_names, *map(str, range(1, len(book.sheet_names) + 1)))
    wanted = earlier if options.sheet is None and has_earlier else options.sheet
    shortens = options.earlier.shortens_dates
    for sheet in _candidates(book, wanted):
        start = cells(sheet, n_rows=10 * HEAD, dtypes="string")
        start = start.select(_as_shown(pl.all())) if shortens else start
        rows = enumerate(start.fill_null("").rows(), 1)
        head = [(n, [*row]) for n, row in rows if any(map(str.strip, row))]
        if head:
            break
    layout = layout_of(head[:HEAD], options)
    skip = head[layout.skipped][0] - 1
    try:
        frame = cells(sheet, skip, schema_sample_rows=None)
    except fastexcel.CalamineCellError:
        # An error such as #NAME? stops only the guess at a column's type, which text does not need.
        frame = cells(sheet, skip, dtypes="string")
    numbers = cells(sheet, skip, dtypes="float") if pl.String in frame.dtypes else frame
    frame = pl.DataFrame([_exact(column, numbers[column.name], shortens) for column in frame])
    kept = has_content(frame)
    columns, places = frame.filter(kept).get_columns(), kept.arg_true() + skip + 1
    names, notes = named(columns, layout)
    if options.sheet is None and (others := [name for name in book.sheet_names if name != sheet]):
        remedy = f"{option('sheet')} picks another of {listing(others)}"
        notes.insert(0, f'read the sheet "{sheet}"; {remedy}')
    notes += blank_rows_note(((~kept).arg_true() + skip + 1).to_list(), "row")
    written = pl.DataFrame({name: columns[at] for at, name in names.items()})
    table = Table(
        written,
        None,
        source,
        tuple(notes),
        lambda: written,
        _place=lambda row: f"row {places[row]:,}",
    )
    return without_totals(table, partial(typed_table, options=options), options, Totals())


def _candidates(book: Any, wanted: str | int | None) -> list[str]:
    names: list[str] = book.sheet_names
    if wanted is None:

        def demerits(name: str) -> tuple[bool, bool]:
            sheet = book.load_sheet(name, header_row=None, n_rows=1, dtypes="string")
            return sheet.visible != "visible", sheet.width < 2 or sheet.total_height < 3

        return sorted(names, key=demerits)
    if str(wanted) in names:
        return [str(wanted)]
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return [names[int(wanted) - 1]]
    raise unknown_name("sheet", str(wanted), names)


def _as_shown(text: Any) -> Any:
    """Take off the day that fastexcel adds to a time among text, and the time it adds to a day."""
    text = text.str.replace(rf"^{_DAY_ZERO} (\d\d:)", "$1")
    return text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")


def _exact(column: pl.Series, numbers: pl.Series, shortens: bool) -> pl.Series:
    """Type whole numbers, days and times as such, and restore the digits of numbers among text."""
    if column.dtype == pl.String:
        # OpenDocument keeps an error as the text that it shows.
        column = column.set(column.str.contains(_SHOWN_ERROR).fill_null(False), None)
        rounded = (column.cast(pl.Float64, strict=False) != numbers).fill_null(False)
        return numbers.cast(pl.String).zip_with(rounded, _as_shown(column) if shortens else column)
    if column.dtype.is_float() and ((column == column.round()) & (column.abs() < 2**53)).all():
        return column.cast(pl.Int64)
    if shortens and column.dtype == pl.Datetime and (column.dt.date() == _DAY_ZERO).all():
        return column.dt.time()
    if column.dtype == pl.Datetime and (column.dt.truncate("1d") == column).all():
        return column.dt.date()
    return column
