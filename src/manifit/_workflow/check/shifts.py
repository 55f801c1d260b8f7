"""How far the new rows' distribution in each column lies from the training rows'."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from manifit._model.measures import bin_codes, categories_of, fractional, level_codes, measured
from manifit._model.summaries import Summaries
from manifit._model.table_model import TableModel
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array
from manifit._table import kinds
from manifit._table.encode.categories import CategoryEncoder
from manifit._workflow.check.evidence import Dependence, p_of_shares


@dataclass(frozen=True, eq=False)
class Bins:
    """The training rows' ``counts`` in one measure of a column. The last is of missing values.

    A number has ``edges``, and a category has its encoder. ``measure`` is the place of this one
    among the ``measures`` of a text or a vector.
    """

    place: int
    name: str
    kind: str
    counts: Array
    edges: Array | None = None
    category: CategoryEncoder | None = None
    measures: Sequence[str] = ()
    measure: int = 0
    goes_forward: bool = False  # whether it is a time, whose new values are meant to be later
    is_whole: bool = False  # whether it is a number whose training values all were

    def values(self, model: TableModel, X: Any) -> list[Array]:
        """Return all the measures of the column in some rows, or else its levels' codes."""
        if not isinstance(X, pl.DataFrame):
            return [np.ravel(dense(X[:, [self.place]])).astype(float)]
        column = X.to_series(self.place)
        if self.category is not None:
            return [level_codes(self.category, column, len(self.counts) - 3)]
        return measured(model, column, self.kind, self.measures)

    def codes(self, values: list[Array]) -> Array:
        """Return the bin of each row, given the column's ``values``."""
        own = values[self.measure]
        return own if self.edges is None else bin_codes(own, self.edges)


@dataclass(frozen=True, eq=False)
class Shift:
    """The shares of each bin ``before`` and ``now``, in a column's most changed measure."""

    bins: Bins
    codes: Array  # of the new rows
    before: Array
    now: Array
    size: float
    p_value: float  # It allows for the column's many bins, but not for the other columns.
    fractions: float = 0.0  # their share of the rows, if that is the surest sign of the shift


def unpadded(edges: Array, counts: Array) -> tuple[Array, Array]:
    """Return stored edges and counts without the bins that only fill out their arrays."""
    edges = edges[np.isfinite(edges)].astype(float)
    return edges, np.append(counts[: len(edges) + 1], counts[-1]).astype(int)


def shifts_of(
    model: TableModel, summaries: Summaries, X: Any, dependence: Dependence
) -> list[Shift]:
    """Compare each summarised column of some aligned rows with the training rows."""
    X, shifts = sparse.csc_array(X) if sparse.issparse(X) else X, []
    for measures in _bins_by_column(model, summaries):
        values = measures[0].values(model, X)
        found = [compared(own, own.codes(values), dependence) for own in measures]
        if measures[0].is_whole:
            found.append(_with_fractions(found[0], fractional(values[0]), dependence))
        shift = min(found, key=lambda own: (own.p_value, -own.size))
        shifts.append(replace(shift, p_value=min(shift.p_value * len(found), 1.0)))
    return sorted(shifts, key=lambda own: own.bins.place)


def _bins_by_column(model: TableModel, summaries: Summaries) -> Iterator[list[Bins]]:
    schema = model.schema_
    names = [*schema.columns] or schema.names
    places = {name: place for place, name in enumerate(schema.columns)}
    for name, category in categories_of(model).items():
        counts = np.array(summaries.levels[name])
        yield [Bins(places[name], name, category.kind, counts, category=category)]
    for place, first, count in zip(*np.unique(summaries.places, True, False, True), strict=True):
        name, found = names[place] if names else f"x{place}", []
        kind, measures = schema.kinds.get(name, kinds.NUMBER), summaries.measures.get(name, ())
        is_time = kind == kinds.DATE or (kind == kinds.NUMBER and name == model.time)
        for at in range(count):
            edges, counts = unpadded(summaries.edges[first + at], summaries.counts[first + at])
            if is_time:
                edges, counts = _long_before(edges, counts)
            is_whole = kind == kinds.NUMBER and not is_time and summaries.are_whole[first]
            found.append(
                Bins(int(place), name, kind, counts, edges, None, measures, at, is_time, is_whole)
            )
        yield found


def _long_before(edges: Array, counts: Array) -> tuple[Array, Array]:
    """Return bins that set apart only times long before the training rows', as 1970 would be."""
    if len(edges) < 2:
        return edges[:0], np.array([counts[:-1].sum(), counts[-1]])
    return 2 * edges[:1] - edges[-1:], np.array([0, counts[:-1].sum(), counts[-1]])


def compared(bins: Bins, codes: Array, dependence: Dependence) -> Shift:
    """Measure a number's shift as Kolmogorov and Smirnov do, and a category's by total variation.

    Either is the share of the rows that would have to move to undo it.
    """
    now = np.bincount(codes, minlength=len(bins.counts)) / len(codes)
    if not (total := bins.counts.sum()):  # No five training rows had anything in common.
        return Shift(bins, codes, now, now, 0.0, 1.0)
    before = bins.counts / total
    if bins.edges is None:
        tested = before, _without_selection(bins.counts, before, now)
        size, varying = np.abs(now - before).sum() / 2, codes == np.abs(now - before).argmax()
    else:
        # With no missing values, the shares above the edges say no more than those below.
        kept = slice(None) if before[-1] or now[-1] else slice(max(len(bins.edges), 1))
        tested, varying = (tails(before)[kept], tails(now)[kept]), codes
        size = np.abs(tested[1] - tested[0]).max()
    worth = dependence.worth(varying.astype(float), total, len(codes))
    return Shift(bins, codes, before, now, float(size), p_of_shares(*tested, *worth))


def _without_selection(counts: Array, before: Array, now: Array) -> Array:
    """Return the new shares, less the rise in the other known levels that is to be expected.

    The levels that were counted singly were the commonest partly by luck, of up to about two
    standard errors each.
    """
    luck, now = 2 * np.sqrt(counts[:-3]).sum() / counts.sum(), now.copy()
    now[-3] -= np.clip(now[-3] - before[-3], 0, luck)
    return now


def _with_fractions(shift: Shift, are_fractions: Array, dependence: Dependence) -> Shift:
    """Test for fractions among counts. In a few rows they show a new unit before the bins do."""
    share = are_fractions.mean(keepdims=True)
    worth = dependence.worth(1.0 * are_fractions, shift.bins.counts.sum(), len(are_fractions))
    p_value = p_of_shares(np.zeros(1), share, *worth)
    return replace(shift, p_value=p_value, fractions=share[0], size=max(shift.size, share[0]))


def tails(shares: Array) -> Array:
    """Return the shares of the rows below each edge, above each edge, and missing."""
    below = np.cumsum(shares[:-2])
    return np.concatenate([below, 1 - shares[-1] - below, shares[-1:]])
