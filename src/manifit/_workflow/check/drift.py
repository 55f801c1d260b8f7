"""Which columns have changed enough to matter, and how, in words and in shares."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from manifit._core.candidate import FEWEST_SHARING
from manifit._model.measures import WORD
from manifit._model.table_model import TableModel
from manifit._report.check_page import Shares
from manifit._runtime.arrays import Array
from manifit._runtime.errors import in_words, listing
from manifit._table import kinds
from manifit._table.columns import flat
from manifit._table.text import as_text, value_text
from manifit._workflow.check.evidence import COLUMNS_LEVEL
from manifit._workflow.check.rows import EXPOSURE
from manifit._workflow.check.shifts import Shift, tails

# A sure shift matters if it moves the predictions far. If it is large, moving them a little is
# enough, since a column that is plainly broken should be mended.
_LARGE_EFFECT, _LARGE_SHIFT, _SOME_EFFECT = 0.1, 0.1, 0.02
# So many fractions among counts prove that the column now means something else.
_MANY_FRACTIONS, _ANY_EFFECT = 0.02, 0.002
_CHARTED_BINS, _NAMED_LEVELS = 8, 5
_DIGITS = 6  # of an edge, which may have been stored as float32
DRIFT_TYPES: dict[str, Any] = {
    "column": pl.String,
    "shift": pl.Float64,
    "effect": pl.Float64,
    "p_value": pl.Float64,
    "missing_before": pl.Float64,
    "missing": pl.Float64,
    "unknown": pl.Float64,
    "new_levels": pl.List(pl.String),
    "change": pl.String,
    "flagged": pl.Boolean,
}


def drift_of(
    model: TableModel, X: Any, shifts: Sequence[Shift], effects: Array, faults: Mapping[int, str]
) -> pl.DataFrame:
    """Return a row for each column, with its ``place``: the flagged first, and then by effect."""
    rows: dict[int, dict[str, Any]] = {}
    for shift, effect in zip(shifts, effects.tolist(), strict=True):
        bins, p_value = shift.bins, min(shift.p_value * len(shifts), 1.0)
        needed = _SOME_EFFECT if _is_large(shift) else _LARGE_EFFECT
        needed = _ANY_EFFECT if shift.fractions >= _MANY_FRACTIONS else needed
        is_sure, new_levels = p_value < COLUMNS_LEVEL, _new_levels(shift, X)
        rows[bins.place] = {
            "column": bins.name,
            "shift": shift.size,
            "effect": None if np.isnan(effect) else effect,
            "p_value": p_value,
            "missing_before": shift.before[-1],
            "missing": shift.now[-1],
            "unknown": shift.now[-2] if bins.category else None,
            "new_levels": new_levels,
            "change": _change(shift, new_levels) if is_sure else "",
            "flagged": is_sure and effect >= needed,
        }
    names = [*model.schema_.columns] or model.schema_.names
    for place, fault in faults.items():
        name = model.exposure_ if place == EXPOSURE else names[place] if names else f"x{place}"
        row = rows.setdefault(place, {"column": name})
        row |= {"change": fault, "flagged": True}
    frame = pl.DataFrame(
        [row | {"place": place} for place, row in rows.items()], DRIFT_TYPES | {"place": pl.Int64}
    )
    return frame.sort("flagged", "effect", descending=True, nulls_last=True, maintain_order=True)


def _is_large(shift: Shift) -> bool:
    """Judge a column that is mostly one value, such as zero, by the rows that have another."""
    return bool(shift.size >= _LARGE_SHIFT * min(2 * (1 - shift.before.max()) or 1, 1))


def _new_levels(shift: Shift, X: Any) -> list[str]:
    """Return the commonest levels that the model does not know, if enough rows share them."""
    unknown = shift.codes == len(shift.now) - 2
    if shift.bins.category is None or unknown.sum() < FEWEST_SHARING:
        return []
    cells = as_text(flat(X.to_series(shift.bins.place))).filter(unknown).alias("level")
    found = cells.value_counts().filter(pl.col("count") >= FEWEST_SHARING)
    commonest = found.sort("count", "level", descending=[True, False])["level"][:_NAMED_LEVELS]
    return [*map(value_text, commonest)]


def _change(shift: Shift, new_levels: list[str]) -> str:
    """Return the largest change in a share of the rows, in words."""
    bins, before, now = shift.bins, shift.before, shift.now
    if bins.edges is None:
        phrases = [f'are "{name}"' for name in _level_names(shift)[:-3]]
        examples = f" (such as {listing(new_levels, 2)})" if new_levels else ""
        phrases += ["have other known levels", f"have new or rare levels{examples}", "are empty"]
        at = int((now - before).argmax())  # What has grown says more than what has shrunk.
    else:
        sides = [_sides(shift, edge) for edge in bins.edges]
        phrases = [*(own[0] for own in sides), *(own[1] for own in sides), "are empty"]
        before, now = tails(before), tails(now)
        at = int((now - before).argmax())
        if before[-1] - now[-1] > now[at] - before[at] - 1e-9:
            at = -1
        if shift.fractions > abs(now[at] - before[at]):
            return f"{percent(shift.fractions)} of the rows are not whole numbers, against none"
    return f"{percent(now[at])} of the rows {phrases[at]}, against {percent(before[at])}"


def _sides(shift: Shift, edge: float) -> tuple[str, str]:
    """Return what the rows below an edge do, and those above it."""
    bins = shift.bins
    measure = bins.measures[bins.measure] if bins.measures else ""
    if bins.goes_forward:
        return "are from long before the training rows", "have a time"
    if bins.kind == kinds.BOOLEAN:
        return "are false", "are true"
    if measure.startswith(WORD):
        word = value_text(measure.removeprefix(WORD))
        return f'lack the word "{word}"', f'have the word "{word}"'
    verb = f"have their {measure}" if measure else "are"
    return f"{verb} at most {in_words(edge, _DIGITS)}", f"{verb} above {in_words(edge, _DIGITS)}"


def percent(share: float) -> str:
    """Return a share in whole percents, or with a decimal if it is near none or all."""
    share = max(share, 0.0) + 0.0
    return f"{share:.1%}" if 0.0005 < min(share, 1 - share) < 0.02 else f"{share:.0%}"


def distinct_numbers(values: Sequence[float], digits: int = 3) -> list[str]:
    """Return numbers with so many digits, or with a few more if that tells them apart."""
    tries = ([in_words(own, count) for own in values] for count in range(digits, 13))
    plain = [in_words(own, digits) for own in values]
    return next((own for own in tries if len({*own}) == len(own)), plain)


def _level_names(shift: Shift) -> list[str]:
    assert shift.bins.category is not None
    single = shift.bins.category.spellings[: len(shift.now) - 3]
    return [*map(value_text, single), "(other known levels)", "(new or rare levels)", "(empty)"]


def shares_of(shift: Shift) -> Shares:
    """Return a column's shares before and now, in few enough bins for a chart."""
    bins, both = shift.bins, np.array([shift.before, shift.now])
    title = f"{bins.name}: {bins.measures[bins.measure]}" if bins.measures else bins.name
    if bins.edges is None:
        return level_shares(title, _level_names(shift), both)
    is_word = bool(bins.measures) and bins.measures[bins.measure].startswith(WORD)
    if len(bins.edges) == 1 and (bins.goes_forward or is_word or bins.kind == kinds.BOOLEAN):
        return level_shares(title, [*_sides(shift, bins.edges[0]), "(empty)"], both)
    return bin_shares(title, bins.edges, both)


def level_shares(title: str, names: Sequence[str], both: Array) -> Shares:
    """Return the levels that have most rows, given a row of shares for before and one for now."""
    largest = np.argsort(-both.max(axis=0), kind="stable")[:_CHARTED_BINS]
    shown = np.sort(largest[both.max(axis=0)[largest] > 0])
    return Shares(title, [names[at] for at in shown], *both[:, shown])


def bin_shares(title: str, edges: Array, both: Array, digits: int = _DIGITS) -> Shares:
    """Join neighbouring bins into a few of about equal size in training."""
    kept = np.arange(len(edges))
    if len(edges) >= _CHARTED_BINS:
        below = np.cumsum(both[0, :-2]) / both[0, :-1].sum()
        kept = np.unique(np.abs(below - np.array([[0.1, 0.3, 0.5, 0.7, 0.9]]).T).argmin(axis=1))
    texts = distinct_numbers(edges[kept].tolist(), digits)
    names = [f"{low} to {high}" for low, high in pairwise(texts)]
    names = [f"up to {texts[0]}", *names, f"above {texts[-1]}"] if texts else ["(filled)"]
    joined = np.add.reduceat(both, [0, *(kept + 1), len(edges) + 1], axis=1)
    if not joined[:, -1].any():
        return Shares(title, names, *joined[:, :-1])
    return Shares(title, [*names, "(empty)"], *joined)
