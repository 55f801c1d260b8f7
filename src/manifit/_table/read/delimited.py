"""CSV and its kin, as people save them.

Polars parses the cells. It does not count lines, and pads a short row silently, so the standard
library's slower reader finds the layout from the first lines and names the line of any fault.
"""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice, takewhile
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from manifit._runtime.errors import InputError, counted
from manifit._table.numbers import is_number, plain_type
from manifit._table.read.cells import typed_table, without_totals
from manifit._table.read.layout import HEAD, Layout, Record, has_content, layout_of, named
from manifit._table.read.leading_zeros import has_leading_zero
from manifit._table.read.missing import blank_rows_note
from manifit._table.read.not_data import Totals
from manifit._table.read.options import Options
from manifit._table.table import Table

_SEPARATORS = "\t;,|"  # in order of preference: a comma may well be a decimal mark
_ONE_COLUMN = "\x1f"  # a separator that is in no text
_HEAD_BYTES = 1 << 22
_SAMPLE = 2000  # rows that show which columns are plain numbers
# The limit belongs to the whole process, so it is only ever raised. Its default is 131,072.
csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
_USUAL_MISSING = ["NA", "N/A", "#N/A", "null", "NULL", "?"]


def read_delimited(data: bytes, source: str, options: Options) -> Table:
    """Read the table in UTF-8 ``data``."""
    return Dialect.of(data, options).read(data, source, options, Totals())


class Dialect(NamedTuple):
    """What the first lines of a file show. Its rows begin on the line ``start``."""

    separator: str
    layout: Layout
    start: int
    long: bool

    @classmethod
    def of(cls, data: bytes, options: Options) -> "Dialect":
        """Find the dialect from the start of the text."""
        # Only a table of very long rows needs more of its text than this to show its layout.
        cut = data.find(b"\n", 8 * _HEAD_BYTES)
        text = _plain(data if cut < 0 else data[: cut + 1], "")
        separator = options.separator or _separator_of(text, options.earlier.separator)
        head = _head(text := _plain(text, separator), separator)
        # R quotes its row names, or else parts them with tabs or spaces.
        layout = layout_of(head, options, separator in "\t " or b'\n"' in text[:_HEAD_BYTES])
        start = head[layout.skipped][0]
        if any(layout.names):
            below = _records(text, separator, head[layout.skipped - 1][0], blanks=True)
            lines = takewhile(
                lambda line: line < start, (line for line, _ in islice(below, 1, None))
            )
            layout.notes.extend(blank_rows_note([*lines], "line"))
        return cls(separator, layout, start, len(head) == HEAD)

    def continued(self) -> "Dialect":
        """Return the dialect for a later piece of the file, which has no header."""
        return self._replace(start=1, layout=self.layout._replace(notes=[]))

    def whole_records(self, data: bytes, options: Options) -> tuple[bytes, bytes]:
        """Split whole lines before their last record, if that may go on in a quoted cell."""
        if b'"' not in data:
            return data, b""
        records = _records(data, self.separator, self.start, before=options.lines_before)
        lines = options.lines_before + data.count(b"\n", 0, -1) + 1
        last = deque(records, maxlen=1)[0][0]
        kept, *_ = data[:-1].rsplit(b"\n", lines - last + 1)
        cut = len(kept) + 1 if last > options.lines_before + self.start else 0
        return data[:cut], data[cut:]

    def read(self, data: bytes, source: str, options: Options, totals: Totals) -> Table:
        """Return the table in the text. ``totals`` has seen any earlier pieces of the file."""
        data, width = _plain(data, self.separator), len(self.layout.names)
        body = _Body(data, self.separator, self.start, width, options.lines_before)
        cells = body.with_numbers(options) if self.long or len(data) > _HEAD_BYTES else None
        text = cache(body.as_text)
        cells = text() if cells is None else cells
        names, notes = named(cells.get_columns(), self.layout)

        def renamed(frame: pl.DataFrame) -> pl.DataFrame:
            columns = frame.get_columns()
            return pl.DataFrame({name: columns[at] for at, name in names.items()})

        def place(row: int) -> str:
            return f"line {next(islice(body.records(), row, None))[0]:,}"

        notes += blank_rows_note(body.blank_lines, "line")
        table = Table(
            renamed(cells), None, source, tuple(notes), lambda: renamed(text()), _place=place
        )
        # Quotes in a single column, as around "1,234", show that commas would part its cells.
        separator = "," if self.separator == _ONE_COLUMN and b'"' in data else self.separator
        typed = partial(typed_table, options=options, quoted=body.has_quoted, separator=separator)
        return without_totals(table, typed, options, totals)


def _plain(data: bytes, separator: str) -> bytes:
    """Return the text with LF between lines and, where spaces part the cells, only one."""
    data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n") if b"\r" in data else data
    return re.sub(rb"(?m)^[ \t]+|[ \t]+$|(?<=[ \t])[ \t]+", b"", data) if separator == " " else data


def _records(
    data: bytes, separator: str, start: int = 1, blanks: bool = False, before: int = 0
) -> Iterator[Record]:
    """Yield each record from the line ``start``, with its line number plus ``before``."""
    lines = islice(io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="\n"), start - 1, None)
    reader, line = csv.reader(lines, delimiter=separator), before + start
    try:
        for fields in reader:
            if blanks or any(field.strip() for field in fields):
                yield line, fields or [""]
            line = before + start + reader.line_num
    except csv.Error as error:
        raise InputError(f"line {line:,} cannot be read: {error}") from error


def _separator_of(text: bytes, earlier: str | None) -> str:
    """Return what splits the lines most evenly. In doubt, an ``earlier`` file decides."""
    present = [s for s in _SEPARATORS if s == "," or text.find(s.encode(), 0, _HEAD_BYTES) >= 0]
    candidates = [*filter(None, [earlier]), *([" "] if _is_spaced(text) else present)]
    heads = {own: _head(_plain(text, own), own) for own in candidates}
    evenness = {own: _evenness(head) for own, head in heads.items()}
    best = max(evenness, key=evenness.__getitem__)
    if earlier and not evenness[earlier] and evenness[best] < 1:
        return earlier
    return _ONE_COLUMN if all(_is_one_column(head, own) for own, head in heads.items()) else best


def _is_one_column(head: list[Record], separator: str) -> bool:
    """Return whether this separator, where it occurs, is only punctuation or a decimal comma."""
    rows = [fields for _, fields in head]
    if not (split := [fields for fields in rows if len(fields) > 1]):
        return True
    body = rows[rows.index(split[0]) :]
    is_even = len(body) > 1 and sum(len(row) == len(split[-1]) for row in body) > 0.7 * len(body)
    is_prose = all(cell.startswith(" ") for fields in split for cell in fields[1:])
    has_numbers = any(is_number(cell) for fields in split for cell in fields)
    if len(rows[0]) > 1:
        return is_prose and not has_numbers and not is_even and len(rows) > 1
    are_decimals = all(is_number(separator.join(fields)) for fields in split)
    if not is_even:
        return are_decimals or is_prose or not has_numbers or len(split) < len(rows) / 5
    # The first line is a column's name, unless it is set apart as a title is.
    is_name = rows[0][0][:1].isalpha() and head[1][0] == head[0][0] + 1
    return is_name and (are_decimals or (is_prose and not has_numbers))


def _head(data: bytes, separator: str) -> list[Record]:
    head: list[Record] = []
    size = 0
    for record in islice(_records(data, separator), HEAD):
        head.append(record)
        size += len(record[1])
        if size > _HEAD_BYTES // 8 and len(head) > 5:
            break
    return head


def _evenness(head: list[Record]) -> float:
    """Return the share of the lines that have the commonest number of cells, if it is not small."""
    widths = Counter(len(fields) for _, fields in head if len(fields) > 1)
    share = max(widths.values()) / len(head) if widths else 0
    return share if share > 0.4 else 0


def _is_spaced(data: bytes) -> bool:
    """Return whether spaces part the columns, as ``numpy.savetxt`` leaves them."""
    lines = data[:_HEAD_BYTES].decode(errors="ignore").split("\n", 20)[1:-1]
    rows = [line.split() for line in lines if line.strip() and not line.startswith("#")]
    if not rows or any(mark in line for line in lines for mark in _SEPARATORS):
        return False
    even = len({len(row) for row in rows}) == 1 and len(rows[0]) > 1
    return even and all(sum(map(is_number, row)) > 1 for row in rows)


def _first_missing_spellings(sample: pl.DataFrame) -> dict[str, str]:
    """Return the first usual spelling of a missing value in each column that has one."""
    # The columns are laid end to end, since a call for each is slow in a wide table.
    cells, names = pl.concat(sample.get_columns()), sample.columns
    places = cells.is_in(_USUAL_MISSING).arg_true().to_numpy()
    columns, firsts = np.unique(places // sample.height, return_index=True)
    return {names[at]: cell for at, cell in zip(columns, cells.gather(places[firsts]), strict=True)}


class _Body:
    """The rows from the line ``start`` on. In a single column, a blank line is an empty cell."""

    def __init__(self, data: bytes, separator: str, start: int, width: int, before: int) -> None:
        self._data = data.rstrip(b"\n") if data.endswith(b"\n\n") else data
        self._separator, self._start, self._width = separator, start, width
        self._before = before
        self.blank_lines: list[int] = []  # that ``as_text`` has left out

    def records(self) -> Iterator[Record]:
        return _records(self._data, self._separator, self._start, self._width == 1, self._before)

    def has_quoted(self, cell: str) -> bool:
        return f'"{cell}"'.encode() in self._data

    def _parsed(self, types: list[Any], **options: Any) -> pl.DataFrame:
        return pl.read_csv(
            self._data,
            has_header=False,
            separator=self._separator,
            skip_lines=self._start - 1,
            schema={str(at): kind for at, kind in enumerate(types)},
            **options,
        )

    def as_text(self) -> pl.DataFrame:
        """Return every cell as it was written, without blank rows."""
        try:
            cells = self._parsed([pl.String] * self._width)
        except pl.exceptions.PolarsError:
            # The slower reader also takes quotes inside a cell that has none around it.
            self._require_even()
            self._find_blank_lines()
            rows = [fields for _, fields in self.records()]
            cells = pl.DataFrame(
                rows, {str(at): pl.String for at in range(self._width)}, orient="row"
            )
            return cells.select(pl.all().replace("", None))
        self._require_full(cells)
        if self._width == 1 or (kept := has_content(cells)).all():
            return cells
        self._find_blank_lines()
        return cells.filter(kept)

    def _find_blank_lines(self) -> None:
        every = _records(self._data, self._separator, self._start, True, self._before)
        blank = [line for line, fields in every if not any(map(str.strip, fields))]
        self.blank_lines = blank if self._width > 1 else []

    def with_numbers(self, options: Options) -> pl.DataFrame | None:
        """Parse the columns that begin as plain numbers at once. Return None if one then is not."""
        try:
            sample = self._parsed([pl.String] * self._width, n_rows=_SAMPLE)
            if sample.height < _SAMPLE or options.missing:
                return None
            # A column of numbers may have the one spelling of a missing value that is in sight.
            gaps = _first_missing_spellings(sample)
            types = {
                c.name: plain_type(c.replace(gaps[c.name], None) if c.name in gaps else c)
                for c in sample
            }
            if pl.Int64 in types.values() and has_leading_zero(self._data, self._separator):
                types = {name: pl.String if t == pl.Int64 else t for name, t in types.items()}
            gaps = {name: cell for name, cell in gaps.items() if types[name] != pl.String}
            cells = self._parsed([*types.values()], null_values=gaps or None)
        except pl.exceptions.PolarsError:
            return None
        self._require_full(cells)
        return cells if has_content(cells).all() else None

    def _require_full(self, cells: pl.DataFrame) -> None:
        """Refuse a short row. It leaves the last cell empty, and the file short of separators."""
        if not cells[:, -1].null_count():
            return
        inside = cells.select(
            pl.col(pl.String).str.count_matches(self._separator, literal=True).sum()
        )
        above = b"".join(islice(io.BytesIO(self._data), self._start - 1))
        count = self._data.count(self._separator.encode(), len(above)) - sum(
            c.sum() for c in inside
        )
        if count != cells.height * (self._width - 1):
            self._require_even()

    def _require_even(self) -> None:
        for line, fields in self.records():
            if len(fields) != self._width:
                raise InputError(
                    f"line {line:,} has {counted(len(fields), 'cell')}, but the table has "
                    f"{counted(self._width, 'column')}; look there for a stray separator or quote"
                )
        if self._data.count(b'"') % 2:
            *_, (line, fields) = self.records()
            if "\n" in fields[-1].strip():
                raise InputError(f"line {line:,}: a quote is never closed")
