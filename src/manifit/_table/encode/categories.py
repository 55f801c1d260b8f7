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
from manifit._table.encode.indexing import cell_counts, cells_and_places
from manifit._table.kinds import CATEGORY, CODE
from manifit._table.text import ONLY_BLANKS, as_text, differs_only_in_case, levels

EMPTY, OTHER = "(empty)", "(other)"
MAX_LEVELS = 10_000
_RARE_ROWS, _RARE_SHARE = 3, 0.02  # A level with less than both says nothing about new rows.


@dataclass(frozen=True)
class CategoryEncoder(ColumnEncoder):
    """``levels`` are the commonest first. If the last is ``OTHER``, it stands for the rare ones."""

    levels: list[str]
    drop_first: bool
    exact: bool  # Otherwise case, spacing and trailing zeros do not count.
    is_code: bool  # whether it was asked to keep every level, however rare
    restores_zeros: bool  # whether a code matches its level when it has lost its leading zeros
    missing: tuple[str, ...]  # the spellings of a missing value, in lower case
    rare_share: float  # of the training rows
    spellings: list[str]  # of each level, as the table most often wrote it

    _stored = stored(
        "name",
        "levels",
        "drop_first",
        "exact",
        "is_code",
        "restores_zeros",
        "missing",
        "rare_share",
        "spellings",
    )
    scaled = Scaled.NEVER
    heading = "categories, a column for each level"

    @property
    def kind(self) -> str:  # type: ignore[override]
        """A code is a category that keeps all its levels, and matches them exactly."""
        return CODE if self.is_code else CATEGORY

    @property
    def has_pool(self) -> bool:
        """Whether the last level stands for the rare ones."""
        return self.levels[-1] == OTHER

    @classmethod
    def fit(cls, column: pl.Series, settings: EncoderSettings) -> Self:
        return cls._fit(column, settings, is_code=False)

    @classmethod
    def fit_exactly(cls, column: pl.Series, settings: EncoderSettings) -> Self:
        """Give a feature to each level as it is written, however rare it is."""
        most = max(MAX_LEVELS, settings.max_categories)
        return cls._fit(
            column, settings._replace(max_categories=most, min_frequency=1), is_code=True
        )

    @classmethod
    def _fit(cls, column: pl.Series, settings: EncoderSettings, is_code: bool) -> Self:
        counts, spellings = _level_counts(column, exact := is_code)
        if len(counts.keys() - {EMPTY}) == 1 and differs_only_in_case(flat(column)):
            counts, spellings = _level_counts(column, exact := True)
        ranked = sorted(counts, key=lambda level: (-counts[level], level))
        levels = ranked[: _count_kept([counts[level] for level in ranked], settings)]
        if pooled := ranked[len(levels) :]:
            levels, rare_rows = [*levels, OTHER], sum(counts[level] for level in pooled)
        else:
            # About as many new rows will be unseen as were alone in their level (Good, 1953).
            alone = sum(count == 1 for count in counts.values())
            rare_rows = alone if alone > _RARE_ROWS else 0
        return cls(
            column.name,
            levels,
            settings.drop_first,
            exact,
            is_code,
            restores_zeros=not exact,
            missing=ONLY_BLANKS,
            rare_share=rare_rows / len(column),
            spellings=[spellings.get(level, OTHER) for level in levels],
        )

    def feature_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels[self.drop_first :]]

    def written_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.spellings[self.drop_first :]]

    def encode(self, column: pl.Series) -> Array:
        return self.codes(column)[:, None] == np.arange(self.drop_first, len(self.levels))

    def codes(self, column: pl.Series) -> Array:
        """Return each row's level. An unseen one joins the rare ones, or with none is -1."""
        places, inverse = self.distinct_codes(column)
        return places[inverse]

    def distinct_codes(self, column: pl.Series) -> tuple[Array, Array]:
        """Return the ``codes`` of the distinct cells, and each row's place among those cells."""
        cells, inverse = cells_and_places(column)
        places = np.array(self._places(cells, column.dtype))
        if (unseen := places < 0).any():
            self._warn_of_unseen([cells[at] for at in np.flatnonzero(unseen)], unseen[inverse])
            places[unseen] = len(self.levels) - 1 if self.has_pool else -1
        return places, inverse

    def knows(self, column: pl.Series) -> pl.Series:
        """Return which cells are one of the levels, and no missing value."""
        cells, inverse = cells_and_places(column)
        return (
            pl.Series(np.array(self._places(cells, column.dtype))[inverse] >= 0)
            & column.is_not_null()
        )

    def _places(self, cells: tuple[str | None, ...], dtype: pl.DataType) -> list[int]:
        """Return each cell's place among the levels, or -1 if it is none of them."""
        known = {level: place for place, level in enumerate(self.levels)}
        found = _levels_of(cells, self.exact, self.missing)
        if self.restores_zeros:  # A spreadsheet turns the code 02134 into 2134.
            plain = _unpadded
        elif self.exact and (dtype.is_numeric() or dtype == pl.Boolean):
            plain = _as_value
        else:
            return [known.get(level, -1) for level in found]
        uses = Counter(map(plain, known))
        alike = {plain(level): known[level] for level in known if uses[plain(level)] == 1}
        return [known.get(level, alike.get(plain(level), -1)) for level in found]

    def _warn_of_unseen(self, cells: list[str | None], unseen: Array) -> None:
        names = listing([*dict.fromkeys(_levels_of(tuple(cells), self.exact, self.missing))])
        rows = f"{unseen.sum():,} of {counted(len(unseen), 'row')}"
        if not self.has_pool and not self.rare_share:
            warn(f'column "{self.name}" has levels that the fit did not see: {names} ({rows})')
            return
        usual = self.rare_share
        noise = np.sqrt(usual * (1 - usual) / len(unseen))
        if unseen.mean() > usual + max(3 * noise, min(usual, (1 - usual) / 2), 0.1):
            warn(
                f'column "{self.name}" has levels that were unseen or rare in the fit, in {rows}, '
                f"which is far more than in training; check their spelling: {names}"
            )

    def assumptions(self, column: pl.Series) -> list[str]:
        if column.dtype == pl.Enum:
            cells = cells_and_places(column)[0]
        else:
            cells = tuple(as_text(flat(column)).unique(maintain_order=True).to_list())
        notes = []
        spellings = {cell.strip() for cell in cells if cell}
        found = {*_levels_of(cells, self.exact, self.missing)}
        remedy = by_caller('the type "code"', f'--type "{self.name}=code"') + " keeps them apart"
        if (merged := len(spellings - {""}) - len(found - {EMPTY})) > 0:
            what = f"{counted(merged, 'spelling')} merged with a like one"
            notes.append(f'{what}, such as in case, in "{self.name}"; {remedy}')
        return notes


def _count_kept(counts: list[int], settings: EncoderSettings) -> int:
    """Return how many levels keep their names, given their numbers of rows from the largest."""
    most = settings.max_categories
    fewest = settings.min_frequency or min(_RARE_ROWS, _RARE_SHARE * sum(counts))
    common = sum(count >= fewest for count in counts)
    # Unless rare names must go, pooling gains nothing if it takes just one level, or all of them.
    if settings.min_frequency is None and common in (0, len(counts) - 1):
        common = len(counts)
    return common if common == len(counts) <= most else min(common, most - 1)


def _unpadded(level: str) -> str:
    return level.lstrip("0") if level.isdecimal() else level


def _as_value(level: str) -> str:
    """Return one spelling of a number or a truth. One missing value turns pandas' 7 into 7.0."""
    return level.lower().removesuffix(".0")


def distinct_levels(column: pl.Series, missing: tuple[str, ...]) -> tuple[list[str], Array]:
    """Return the level of each distinct cell, and each row's place among those cells."""
    cells, inverse = cells_and_places(column)
    return _levels_of(cells, False, missing), inverse.astype(np.intp)


def _level_counts(column: pl.Series, exact: bool) -> tuple[Counter[str], dict[str, str]]:
    """Return each level's number of rows, and its commonest spelling."""
    found, counts = cell_counts(column), Counter[str]()
    cells = tuple(sorted(found, key=lambda cell: cell or ""))
    pairs, spellings = zip(cells, _levels_of(cells, exact, ONLY_BLANKS), strict=True), {}
    for cell, level in sorted(pairs, key=lambda pair: found[pair[0]]):
        counts[level] += found[cell]
        spellings[level] = (cell or "").strip() or EMPTY
    return counts, spellings


def _levels_of(cells: tuple[str | None, ...], exact: bool, missing: tuple[str, ...]) -> list[str]:
    if exact:
        return [(cell or "").strip() or EMPTY for cell in cells]
    # Each fold and each prediction of a comparison asks about the same few cells.
    return (_remembered if len(cells) <= 100 else _folded)(cells, missing)


def _folded(cells: tuple[str | None, ...], missing: tuple[str, ...]) -> list[str]:
    return levels(pl.Series(cells, dtype=pl.String), missing).fill_null(EMPTY).to_list()


_remembered = lru_cache(256)(_folded)
