"""The rows that SHAP values are measured from, made up from summaries of the training rows.

The training rows are cut into a few strata by their held-out predictions. Within a stratum each
column is summarised on its own, and the summaries are dealt out to the made-up rows at random. So
a made-up row belongs to nobody, each of its numbers is a mean of five rows or more, and each of its
levels and words is shared by five rows or more. The strata keep those relations between the
columns that bear most on the prediction, and a column keeps its mean.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from manifit._core.candidate import FEWEST_SHARING
from manifit._core.stored import stored
from manifit._runtime.arrays import Array, Matrix
from manifit._table import columns, kinds
from manifit._table.encode.base import EncoderSettings
from manifit._table.encode.calendar import DateEncoder
from manifit._table.encode.categories import EMPTY, CategoryEncoder
from manifit._table.encode.terms import terms_of
from manifit._table.encode.words import frequent_terms
from manifit._table.frames import frame_of

BACKGROUND_ROWS = 100
_STRATUM_ROWS = 20  # made-up rows
_MOST_VALUES = 5_000_000  # that are summarised; a larger table is sampled
_MOST_WORDS = 60  # in a made-up text
# For each stratum, its training rows and the number of rows to make up from them.
Strata = list[tuple[Array, int]]
Generator = np.random.Generator


@dataclass(frozen=True)
class Background:
    """The ``rows`` that each prediction is compared with, in the form that the model takes."""

    rows: Any
    are_training_rows: bool = False

    _stored = stored("rows", "are_training_rows")


def background_of(
    X: Any, used: Mapping[str, str], dates: str | None, by_prediction: Array
) -> Background:
    """Summarise the rows of ``X`` whose numbers are given in the order of their predictions.

    ``used`` has the kinds of a table's columns, and ``dates`` is the order of its days and months.
    """
    rng, count = np.random.default_rng(0), len(by_prediction)
    made = int(np.clip(count // FEWEST_SHARING, 1, BACKGROUND_ROWS))
    # A mean of sparse rows has the values of them all, so it takes no more of them than it must.
    each = (
        FEWEST_SHARING if sparse.issparse(X) else np.clip(_MOST_VALUES // X.shape[1] // made, 5, 50)
    )
    sample = by_prediction[np.linspace(0, count - 1, min(count, made * each)).round().astype(int)]
    if sparse.issparse(X):
        return Background(_means_of_rows(X, np.array_split(sample, made)))
    parts = np.array_split(np.arange(made), -(-made // _STRATUM_ROWS))
    groups = np.array_split(sample, made)
    strata = [(np.concatenate([groups[at] for at in part]), len(part)) for part in parts]
    if not used:
        return Background(np.vstack([_shuffled_means(X[rows], size, rng) for rows, size in strata]))
    settings = EncoderSettings.unpooled(dates)._replace(min_frequency=FEWEST_SHARING)
    summaries = (
        SUMMARIES[used[column.name]](column, strata, settings, rng).alias(column.name)
        for column in X
    )
    return Background(frame_of([*summaries]))


def thinned_by_weight(weight: Array | None, count: int) -> Array:
    """Return a mask of ``count`` rows, which keeps each in proportion to its weight."""
    if weight is None:
        return np.ones(count, bool)
    wanted = min(count, FEWEST_SHARING * BACKGROUND_ROWS)
    draws = np.random.default_rng(0).random(count) / weight
    return draws <= max(1 / weight.max(), np.partition(draws, wanted - 1)[wanted - 1])


def _means_of_rows(X: Matrix, groups: list[Array]) -> Matrix:
    sizes = np.array([len(group) for group in groups])
    cells = sparse.coo_array(X[np.concatenate(groups)])
    owners = np.arange(len(groups)).repeat(sizes)[cells.row]
    shape = len(groups), X.shape[1]
    return sparse.csr_array((cells.data / sizes[owners], (owners, cells.col)), shape)


def _shuffled_means(values: Array, size: int, rng: Generator) -> Array:
    """Cut each column's sorted values into ``size`` runs, and return their means in any order."""
    starts = np.arange(size) * len(values) // size
    sums = np.add.reduceat(np.sort(values, axis=0), starts, dtype=float)
    return rng.permuted((sums.T / np.diff(starts, append=len(values))).T, axis=0)


def _with_missing(
    values: Array, strata: Strata, rng: Generator, summarise: Callable[[Array, int], Array]
) -> Array:
    """Summarise each stratum's known values, and leave about as large a share of the rows NaN."""
    parts = []
    for rows, size in strata:
        known = values[rows][~np.isnan(values[rows])]
        count = min(int(size * len(known) / len(rows) + rng.random()), len(known) // FEWEST_SHARING)
        summary = summarise(known, count) if count else known[:0]
        parts.append(rng.permutation(np.append(summary, np.full(size - count, np.nan))))
    return np.concatenate(parts)


def _numbers(column: pl.Series, strata: Strata, _: EncoderSettings, rng: Generator) -> pl.Series:
    values = columns.numbers(column).to_numpy()
    means = _with_missing(values, strata, rng, lambda own, size: _shuffled_means(own, size, rng))
    return pl.Series(means, nan_to_null=True)


def _dates(
    column: pl.Series, strata: Strata, settings: EncoderSettings, rng: Generator
) -> pl.Series:
    """Average only a few neighbouring dates, since the mean of a long run would lose its season."""

    def near_means(known: Array, size: int) -> Array:
        firsts = _evenly(len(known) - FEWEST_SHARING + 1, size, rng)
        return np.sort(known)[firsts[:, None] + np.arange(FEWEST_SHARING)].mean(axis=1)

    rules = DateEncoder.fit(column, settings)
    local = columns.moments(column, rules.order, rules.last_year)[1]
    means = _with_missing(local.dt.epoch("s").cast(float).to_numpy(), strata, rng, near_means)
    moments = (pl.Series(means, nan_to_null=True).cast(pl.Int64) * 10**6).cast(pl.Datetime("us"))
    return moments.dt.date() if (local.dt.truncate("1d") == local).all() else moments


def _evenly(count: int, size: int, rng: Generator) -> Array:
    """Return ``size`` places below ``count``, at even steps from a random start."""
    return ((np.arange(size) + rng.random()) * count / size).astype(int)


def _in_proportion(codes: Array, strata: Strata, rng: Generator) -> Array:
    """Return codes that are about as frequent in each stratum as they are among its rows."""
    picks = (np.sort(codes[rows])[_evenly(len(rows), size, rng)] for rows, size in strata)
    return np.concatenate([rng.permutation(own) for own in picks])


def _truths(column: pl.Series, strata: Strata, _: EncoderSettings, rng: Generator) -> pl.Series:
    picked = _in_proportion(columns.truths(column).to_numpy(), strata, rng)
    return pl.Series(picked, nan_to_null=True).cast(pl.Boolean)


def _levels(
    column: pl.Series, strata: Strata, settings: EncoderSettings, rng: Generator
) -> pl.Series:
    category = CategoryEncoder.fit(column, settings)
    spellings = pl.Series(
        [None if own == EMPTY else own for own in category.spellings], dtype=pl.String
    )
    return spellings[_in_proportion(category.codes(column), strata, rng)]


def _vectors(column: pl.Series, strata: Strata, _: EncoderSettings, rng: Generator) -> pl.Series:
    """Average whole vectors, since their elements mean nothing apart."""
    values, means = columns.vectors(column), []
    for rows, size in strata:
        for group in np.array_split(rng.permutation(rows), size):
            known = values[group][np.isfinite(values[group]).all(axis=1)]
            means.append(known.mean(axis=0).tolist() if len(known) >= FEWEST_SHARING else None)
    return pl.Series(means, dtype=pl.List(pl.Float64))


def _texts(column: pl.Series, strata: Strata, _: EncoderSettings, rng: Generator) -> pl.Series:
    """Draw common words one by one, as often as each stratum's texts use them."""
    common = frequent_terms(column, True, FEWEST_SHARING)["term"].implode()
    texts = []
    for rows, size in strata:
        terms = terms_of(column[rows], keywords=True)["term"]
        words = terms.filter(terms.is_in(common)).sort().to_numpy()
        length = min(-(-len(words) // len(rows)), _MOST_WORDS)
        texts += [" ".join(rng.choice(words, length)) for _ in range(size)]
    return pl.Series(texts)


# What makes up the cells of each kind of column.
SUMMARIES: dict[str, Callable[[pl.Series, Strata, EncoderSettings, Generator], pl.Series]] = {
    kinds.NUMBER: _numbers,
    kinds.BOOLEAN: _truths,
    kinds.DATE: _dates,
    kinds.VECTOR: _vectors,
    kinds.CATEGORY: _levels,
    kinds.CODE: _levels,
    kinds.TEXT: _texts,
}
