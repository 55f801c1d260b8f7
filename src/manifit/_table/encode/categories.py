"""A category's levels, and a feature of 0 or 1 for each."""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import polars as pl

from manifit._core.stored import stored
from manifit._runtime.arrays import Array
from manifit._runtime.errors import counted, listing
from manifit._runtime.spelling import by_caller
from manifit._runtime.warning import warn
from manifit._table.columns import flat
from manifit._table.encode.base import ColumnEncoder, EncoderSettings, Scaled
from manifit._table.text import ONLY_BLANKS, USUAL_GAPS, as_text, levels

GAP, OTHER = "(empty)", "(other)"
MAX_LEVELS = 10_000
_RARE_ROWS, _RARE_SHARE = 3, 0.02  # A level with less than both says nothing about new rows.
_FEW_ROWS = 3000  # Python looks up this many cells in less time than one call to Polars takes.
# How cells are matched to levels. LOOSE ignores case and padding, and a leading zero if it must.
# Release 0.1.0 minded leading zeros, and took words such as "NA" for gaps in any table.
EXACT, LOOSE, AS_IN_0_1 = "exact", "loose", "0.1"


@dataclass(frozen=True)
class CategoryEncoder(ColumnEncoder):
    """``levels`` are the commonest first. If the last is ``OTHER``, it stands for the rare ones."""

    levels: list[str]
    drop_first: bool
    matching: str
    rare_share: float | None  # of the training rows; release 0.1.0 did not record it
    spellings: list[str]  # of each level, as the table most often wrote it

    _stored = stored("name", "levels", "drop_first", "matching", "rare_share", "spellings")
    scaled = Scaled.NEVER
    heading = "categories, a column for each level"

    @classmethod
    def fit(cls, column: pl.Series, settings: EncoderSettings) -> Self:
        fewest = min(_RARE_ROWS, _RARE_SHARE * len(column)) if settings.pool_rare else 1
        return cls._fit(column, settings.drop_first, LOOSE, settings.max_categories, fewest)

    @classmethod
    def fit_exactly(cls, column: pl.Series, settings: EncoderSettings) -> Self:
        """Give a feature to each level as it is written, however rare it is."""
        most = max(MAX_LEVELS, settings.max_categories)
        return cls._fit(column, settings.drop_first, EXACT, most, fewest_rows=1)

    @classmethod
    def _fit(
        cls, column: pl.Series, drop_first: bool, matching: str, most: int, fewest_rows: float
    ) -> Self:
        counts, spellings = _level_counts(column, matching)
        ranked = sorted(counts, key=lambda level: (-counts[level], level))
        common = sum(count >= fewest_rows for count in counts.values())
        kept = min(common or most, most - 1)
        if len(ranked) <= kept + 1:
            # About as many new rows will be unseen as were alone in their level (Good, 1953).
            alone = sum(count == 1 for count in counts.values())
            share = alone / len(column) if alone > _RARE_ROWS else 0.0
            return cls(
                column.name,
                ranked,
                drop_first,
                matching,
                share,
                [spellings[level] for level in ranked],
            )
        rare_share = sum(counts[level] for level in ranked[kept:]) / len(column)
        written = [*(spellings[level] for level in ranked[:kept]), OTHER]
        return cls(column.name, [*ranked[:kept], OTHER], drop_first, matching, rare_share, written)

    def feature_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels[self.drop_first :]]

    def written_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.spellings[self.drop_first :]]

    def encode(self, column: pl.Series) -> Array:
        return self.codes(column)[:, None] == np.arange(self.drop_first, len(self.levels))

    def codes(self, column: pl.Series) -> Array:
        """Return each row's level. An unseen one joins the rare ones, or with none is -1."""
        cells, inverse = _distinct(column)
        places = np.array(self._places(cells))
        if (unseen := places < 0).any():
            self._warn_of_unseen([cells[at] for at in np.flatnonzero(unseen)], unseen[inverse])
            places[unseen] = len(self.levels) - 1 if self.levels[-1] == OTHER else -1
        return places[inverse]

    def knows(self, column: pl.Series) -> pl.Series:
        """Return which cells are one of the levels, and no gap."""
        cells, inverse = _distinct(column)
        return pl.Series(np.array(self._places(cells))[inverse] >= 0) & column.is_not_null()

    def _places(self, cells: tuple[str | None, ...]) -> list[int]:
        """Return each cell's place among the levels, or -1 if it is none of them."""
        known = {level: place for place, level in enumerate(self.levels)}
        found = _levels_of(cells, self.matching)
        if self.matching != LOOSE:
            return [known.get(level, -1) for level in found]
        # A spreadsheet turns the code 02134 into 2134.
        uses = Counter(map(_unpadded, known))
        unpadded = {
            _unpadded(level): known[level] for level in known if uses[_unpadded(level)] == 1
        }
        return [known.get(level, unpadded.get(_unpadded(level), -1)) for level in found]

    def _warn_of_unseen(self, cells: list[str | None], unseen: Array) -> None:
        names = listing([*dict.fromkeys(_levels_of(tuple(cells), self.matching))])
        rows = f"{unseen.sum():,} of {counted(len(unseen), 'row')}"
        if self.levels[-1] != OTHER and not self.rare_share:
            warn(f'column "{self.name}" has levels that the fit did not see: {names} ({rows})')
            return
        usual = 0.2 if self.rare_share is None else self.rare_share
        noise = np.sqrt(usual * (1 - usual) / len(unseen))
        if unseen.mean() > usual + max(3 * noise, min(usual, (1 - usual) / 2), 0.1):
            warn(
                f'column "{self.name}" has levels that were unseen or rare in the fit, in {rows}, '
                f"which is far more than in training; check their spelling: {names}"
            )

    def assumptions(self, column: pl.Series) -> list[str]:
        cells, notes = tuple(as_text(flat(column)).unique(maintain_order=True).to_list()), []
        spellings = {cell.strip() for cell in cells if cell}
        found = {*_levels_of(cells, self.matching)}
        remedy = by_caller('the type "code"', f'--type "{self.name}=code"') + " keeps them apart"
        if (merged := len(spellings - {""}) - len(found - {GAP})) > 0:
            what = f"{counted(merged, 'spelling')} merged with a like one"
            notes.append(f'{what}, such as in case, in "{self.name}"; {remedy}')
        if self.levels[-1] == OTHER:
            rare = counted(len(found) - len(self.levels) + 1, "rare level")
            note = f'{rare} share a column in "{self.name}"'
            notes.append(note if self.matching == EXACT else f"{note}; {remedy}")
        return notes


def _unpadded(level: str) -> str:
    return level.lstrip("0") if level.isdecimal() else level


def _distinct(column: pl.Series) -> tuple[tuple[str | None, ...], Array]:
    """Return the distinct cells as text, and each row's place among them."""
    text = as_text(flat(column))
    if len(text) > _FEW_ROWS:
        distinct = text.unique().sort()
        codes = text.cast(pl.Enum(distinct.drop_nulls())).to_physical().cast(pl.Int64)
        inverse = (codes + 1).fill_null(0) if distinct.null_count() else codes  # A gap is first.
        return tuple(distinct.to_list()), inverse.to_numpy()
    cells = text.to_list()
    places = {cell: at for at, cell in enumerate(sorted({*cells}, key=lambda cell: cell or ""))}
    return tuple(places), np.array([places[cell] for cell in cells])


def _level_counts(column: pl.Series, matching: str) -> tuple[Counter[str], dict[str, str]]:
    """Return each level's number of rows, and its commonest spelling."""
    text, counts = as_text(flat(column)), Counter[str]()
    if len(text) > _FEW_ROWS:
        found = dict(text.alias("cell").value_counts().iter_rows())
    else:
        found = Counter(text.to_list())
    cells = tuple(sorted(found, key=lambda cell: cell or ""))
    pairs, spellings = zip(cells, _levels_of(cells, matching), strict=True), {}
    for cell, level in sorted(pairs, key=lambda pair: found[pair[0]]):
        counts[level] += found[cell]
        spellings[level] = (cell or "").strip() or GAP
    return counts, spellings


def _levels_of(cells: tuple[str | None, ...], matching: str) -> list[str]:
    if matching == EXACT:
        return [(cell or "").strip() or GAP for cell in cells]
    # Each fold and each prediction of a comparison asks about the same few cells.
    return (_remembered if len(cells) <= 100 else _folded)(cells, matching)


def _folded(cells: tuple[str | None, ...], matching: str) -> list[str]:
    gaps = USUAL_GAPS if matching == AS_IN_0_1 else ONLY_BLANKS
    return levels(pl.Series(cells, dtype=pl.String), gaps).fill_null(GAP).to_list()


_remembered = lru_cache(256)(_folded)
