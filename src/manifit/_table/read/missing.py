"""Which cells of a file are empty."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

import polars as pl

from manifit._runtime.errors import counted, listing
from manifit._runtime.spelling import option
from manifit._table.columns import TRUTHS
from manifit._table.frames import by_column
from manifit._table.text import MISSING_SPELLINGS, ONLY_BLANKS, tidy_text

# A spelling of a missing value that is also a word, and the words beside which it is one.
_LOOKALIKES = {
    "NA": "^[A-Z]{2,5}$",
    "na": "^[a-z]{2}$",
    "Na": "^[A-Z][a-z]*$",
    "Nan": "^[A-Z][a-z]+$",
}


def without_own_missing(column: pl.Series, missing: tuple[str, ...]) -> pl.Series:
    """Return the column with null for NaN, and for the user's own spellings of a missing value."""
    if column.dtype.is_float() and math.isnan(column.sum()):  # The sum is quicker than a search.
        column = column.fill_nan(None)
    if not missing or not (column.dtype == pl.String or column.dtype.is_numeric()):
        return column
    words = pl.Series(missing).str.strip_chars().str.to_lowercase()
    missing_cells = column.cast(pl.Float64, strict=False).is_in(
        words.cast(pl.Float64, strict=False).drop_nulls().to_list()
    )
    if column.dtype == pl.String:
        missing_cells |= column.str.strip_chars().str.to_lowercase().is_in(words.to_list())
    return column.set(missing_cells.fill_null(False), None)


def words_not_missing(
    words: dict[str, pl.Series], shown_missing: Callable[[str, str], bool]
) -> tuple[str, ...]:
    """Return spellings such as NA that stand among words like them, such as ZA and BW.

    ``shown_missing`` takes a spelling and one of those words, and says if the file shows otherwise.
    """
    found = set()
    for column in by_column(lambda name: words[name].unique(), words).values():
        if not column.str.contains(r"(?i)^\s*nan?\s*$").any():
            continue
        cells = tidy_text(column.sort(), ONLY_BLANKS)
        others = tidy_text(cells).drop_nulls()
        if {*others.head(3).str.to_lowercase()} in map(set, TRUTHS):
            continue
        for word, pattern in _LOOKALIKES.items():
            alike = others.filter(others.str.contains(pattern))
            if word in cells and 2 * len(alike) > len(others) and not shown_missing(word, alike[0]):
                found.add(word)
    return tuple(sorted(found))


def missing_among_words(not_missing: Sequence[str], has_nulls: bool) -> list[str]:
    """Return what spells a missing value among words. If the format ``has_nulls``, no word does."""
    kept = {word.strip().lower() for word in not_missing} - {""}
    return [*ONLY_BLANKS] if has_nulls else [gap for gap in MISSING_SPELLINGS if gap not in kept]


def missing_spelling_notes(words: dict[str, pl.Series], missing_cells: Sequence[str]) -> list[str]:
    """Return a note on each spelling that is taken as missing among these cells of words."""
    counts: dict[str, Counter[str]] = {}
    counted_cells = by_column(lambda n: words[n].alias("cell").drop_nulls().value_counts(), words)
    for name, found in counted_cells.items():
        cells = tidy_text(found["cell"], ONLY_BLANKS)
        lost = cells.str.to_lowercase().is_in([*missing_cells]).fill_null(False)
        for cell, count in zip(cells.filter(lost), found["count"].filter(lost), strict=True):
            counts.setdefault(cell, Counter())[name] += count
    return [
        f'"{cell}" is taken as missing in {counted(where.total(), "cell")} of {listing([*where])}; '
        f"{option('not_missing', cell)} keeps it"
        for cell, where in sorted(counts.items())
    ]


def blank_rows_note(places: Sequence[int], unit: str, filler: str = "NA") -> list[str]:
    """Return the note that names the blank lines or rows that were skipped within a table."""
    if not places:
        return []
    return [
        f"skipped {counted(len(places), f'blank {unit}')} ({unit} {listing(places)}), so the "
        f"output has fewer rows than the file; to keep one, write {filler} in it"
    ]
