"""From columns of text to what they hold: numbers, dates, times, vectors or words."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from manifit._runtime.errors import InputError, counted, listing
from manifit._runtime.spelling import option
from manifit._table.clock_times import as_times, parse_seconds
from manifit._table.dates import (
    century_note,
    date_order,
    doubtful_dates,
    has_offsets,
    last_year_of,
    parse_dates,
)
from manifit._table.frames import by_column, workable
from manifit._table.names import Names
from manifit._table.numbers import fits, half_width, narrowest, plainly, proven_mark
from manifit._table.read.missing import (
    missing_among_words,
    missing_spelling_notes,
    without_own_missing,
    words_not_missing,
)
from manifit._table.read.not_data import Totals, rows_besides
from manifit._table.read.options import Options
from manifit._table.table import (
    Table,
    as_written,
    place_of,
    with_notes,
    with_reading,
    without_columns,
)
from manifit._table.text import SPREADSHEET_ERRORS, distinct_cells, places_among, tidy_text
from manifit._table.zones import are_zoned, in_zone, shared_zone

_SAMPLE = 200  # cells that show whether a column is worth parsing as something
Columns = dict[str, pl.Series]


def without_totals(
    table: Table, typed: Callable[[Table], Table], options: Options, totals: Totals
) -> Table:
    """Return the table as ``typed`` gives it, but without the rows that sum up others."""
    whole = typed(table)
    if not options.earlier.drops_totals:
        return whole
    # A label counts even in a column that is dropped.
    dropped = [c for c in table.frame if c.name not in whole.frame] if whole._dropped else []
    if not (rows := totals.rows_of(whole.frame.hstack(dropped))):
        return whole
    kept = rows_besides(rows, len(table))
    rest = replace(
        table,
        frame=table.frame[kept],
        _written=lambda: as_written(table)[kept],
        _place=lambda row: place_of(table, int(kept[row])),
    )
    first = f"{'the first at' if len(rows) > 1 else 'at'} {place_of(table, rows[0])}"
    return typed(with_notes(rest, f"left out {counted(len(rows), 'row')} of totals, {first}"))


def typed_table(
    table: Table,
    options: Options,
    *,
    quoted: Callable[[str], bool] | None = None,
    separator: str | None = None,
) -> Table:
    """Type the text columns, take off their padding, and make every missing value a null.

    Only delimited text gives its ``separator``, and a test of whether it has a cell ``quoted``.
    Other formats need no word to spell a missing value, so their words all stay text.
    """
    table = without_columns(table, options.drop)
    given = {column.name: workable(column) for column in table.frame}
    given = by_column(lambda name: without_own_missing(given[name], options.missing), given)
    texts = {name: column for name, column in given.items() if column.dtype == pl.String}
    plain = _found({name: narrowest(text) for name, text in texts.items()})
    untidy = {name: text for name, text in texts.items() if name not in plain}
    distinct = by_column(lambda name: distinct_cells(untidy[name]), untidy)
    texts |= by_column(lambda name: tidy_text(untidy[name], distinct=distinct[name]), untidy)
    has_floats = any(column.dtype.is_float() for column in given.values())
    numbers, others, mark = _numbers(texts, plain, options, has_floats, separator)
    table, dates = _dates(with_reading(table, decimal=mark), others, options)
    rest = {name: text for name, text in others.items() if name not in dates}
    parsed = _found({name: _times_or_vectors(text) for name, text in rest.items()})
    # A column of nothing but "NA" has come out as numbers.
    empty = (
        n for n, found in numbers.items() if found.null_count() == len(found) and n not in plain
    )
    words = {
        n: given[n] for n in (*rest, *empty) if n not in parsed and not _mostly_numbers(texts[n])
    }
    not_missing = options.not_missing or options.earlier.not_missing
    if quoted and not options.are_new_rows:
        among = {name: distinct.get(name, words[name]) for name in words if name in rest}

        def shown_missing(word: str, other: str) -> bool:
            if quoted(other):
                return not quoted(word)
            return any(word in workable(c) for c in as_written(table) if c.name not in among)

        not_missing = (*not_missing, *words_not_missing(among, shown_missing))
        table = with_reading(table, not_missing=not_missing)
    missing_cells = missing_among_words(not_missing, has_nulls=quoted is None)
    kept = by_column(lambda name: tidy_text(words[name], missing_cells, distinct.get(name)), words)
    kept = {name: text for name, text in kept.items() if text.null_count() < len(text)}
    frame = pl.DataFrame(given | rest | numbers | dates | parsed | kept)
    errors = _error_notes(
        {name: given[name] for name in texts if name not in plain and name not in words}
    )
    emptied = {
        name: words[name].filter(text.is_null())
        for name, text in kept.items()
        if text.null_count() > words[name].null_count()
    }
    notes = missing_spelling_notes(emptied, missing_cells)
    return with_notes(replace(table, frame=frame), *notes, *errors)


def _found(columns: dict[str, pl.Series | None]) -> Columns:
    return {name: column for name, column in columns.items() if column is not None}


def _error_notes(columns: Columns) -> list[str]:
    errors = [*map(str.upper, SPREADSHEET_ERRORS)]
    counts = {name: int(text.is_in(errors).sum()) for name, text in columns.items()}
    if not (names := [name for name, count in counts.items() if count]):
        return []
    total = counted(sum(counts.values()), "spreadsheet error")
    return [f"{total}, such as #DIV/0!, taken for missing values in {listing(names)}"]


def _sample(text: pl.Series) -> pl.Series:
    known = text.drop_nulls()
    return known.gather_every(len(known) // _SAMPLE + 1)


def _mostly_numbers(text: pl.Series) -> bool:
    cells = _sample(text)
    return 2 * (fits(cells, ".") | fits(cells, ",")).sum() > len(cells)


def _numbers(
    texts: Columns, plain: Columns, options: Options, has_floats: bool, separator: str | None
) -> tuple[Columns, Columns, str | None]:
    """Return the columns that are numbers, the other columns, and the file's decimal mark.

    ``plain`` holds those that were written as a program writes numbers.
    """
    found = plain | _found({name: narrowest(t) for name, t in texts.items() if name not in plain})
    spelt = {
        name: text for name, text in texts.items() if name not in found and _mostly_numbers(text)
    }
    # A column that has come as floats shows a decimal point.
    mark, earlier = options.decimal, None if has_floats else options.earlier.decimal
    floats = {name: texts[name] for name, column in found.items() if column.dtype.is_float()}
    trusts_points = has_floats or not options.earlier.doubts_points
    may_be_grouped = bool(floats) and not trusts_points and separator not in (",", None)
    if spelt or "," in (mark, earlier) or may_be_grouped:
        mark = mark or _decimal_mark(spelt | floats, earlier, separator, trusts_points)
        # Under a decimal comma, what looked like 1.234 is a thousand and more.
        again = spelt | floats if mark == "," else spelt
        again = {name: plainly(text, proven_mark(text) or mark) for name, text in again.items()}
        texts = texts | again
        found = _found({**found, **{name: narrowest(text) for name, text in again.items()}})
    return found, {name: text for name, text in texts.items() if name not in found}, mark


def _decimal_mark(
    columns: Columns, earlier: str | None, separator: str | None, trusts_points: bool
) -> str:
    """Return the mark that some column proves, or else the one that an earlier file had."""
    if mark := next(filter(None, map(proven_mark, columns.values())), earlier):
        return mark
    for name, text in () if separator == "," else columns.items():
        cells = half_width(text.filter(fits(text, ",")))
        has_point = cells.str.contains(".", literal=True)
        # Semicolons go with a decimal comma. And whatever wrote 1.200 would have written 950.000.
        ragged = not has_point.all() and cells.str.contains(r"\.\d\d0").any()
        doubts = {"comma": cells.str.contains(",")}
        if not trusts_points and (separator == ";" or ragged):
            doubts["point"] = has_point
        for sign, doubtful in doubts.items():
            if doubtful.any():
                raise InputError(
                    f'column "{name}": the {sign} in "{cells.filter(doubtful)[0]}" may mark '
                    f"decimals or thousands; pass {option('decimal', ',')} or "
                    f"{option('decimal', '.')}"
                )
    return "."


def _times_or_vectors(text: pl.Series) -> pl.Series | None:
    sample = _sample(text)
    if sample.str.starts_with("[").all():
        return _vectors(text)
    may_be_times = sample.str.contains(r"\d").all() and not parse_seconds(sample).null_count()
    return as_times(text) if may_be_times else None


def _vectors(text: pl.Series) -> pl.Series | None:
    """Return cells such as ``[0.5, 2]`` or ``[0.5 2]`` as lists, if they all are."""
    items = text.str.strip_chars("[]").str.extract_all(r"[^\s,]+")
    numbers = items.cast(pl.List(pl.Float64), strict=False)
    whole = (numbers.list.drop_nulls().list.len() == items.list.len()).all()
    return numbers if whole and text.str.ends_with("]").all() else None


def _mostly_dates(text: pl.Series) -> bool:
    cells = _sample(text)
    if not cells.str.contains(r"\d").all():
        return False
    return 2 * parse_dates(cells, date_order(cells)).null_count() < len(cells)


def _dates(table: Table, texts: Columns, options: Options) -> tuple[Table, Columns]:
    """Return the table with a record of what was assumed, and the columns that are all dates."""
    columns = {name: text for name, text in texts.items() if _mostly_dates(text)}
    texts = by_column(lambda name: distinct_cells(columns[name]), columns)
    proven = {name: date_order(text) for name, text in texts.items()}
    order = options.dates or next(filter(None, proven.values()), None)
    earlier, earlier_names = options.earlier.last_years, Names(options.earlier.last_years)
    dates, last_years, with_offsets, doubtful, notes = {}, {}, {}, [], []
    for name, text in texts.items():
        if order is None and doubtful_dates(text).any():
            doubtful.append(name)
            continue
        last_year = last_year_of(text)
        if last_year and (same := earlier_names.find(name)) is not None:
            last_year = earlier[same]
        parsed = parse_dates(text, options.dates or proven[name] or order, last_year)
        if parsed.null_count() > text.null_count():
            continue
        dates[name] = parsed.dt.date() if (parsed.dt.truncate("1d") == parsed).all() else parsed
        if are_zoned(text).any():
            with_offsets[name] = columns[name].alias(name)
        if name in with_offsets and (dates[name].dtype != pl.Date or has_offsets(text)):
            local = parse_dates(
                text, options.dates or proven[name] or order, last_year, in_utc=False
            )
            dates[name] = in_zone(parsed, shared_zone(text, parsed, local) or "UTC")
        places = places_among(columns[name], text)
        dates[name] = dates[name].gather(places)
        if last_year:
            last_years[name] = last_year
            notes.append(century_note(name, parsed.gather(places)))
    if doubtful:
        fault = f"left as text, as the day or the month may be first: {listing(doubtful)}"
        notes.append(f"{fault}; {option('dates')} says which")
    table = with_reading(with_notes(table, *notes), dates=order, last_years=last_years)
    return replace(table, _with_offsets=with_offsets), dates
