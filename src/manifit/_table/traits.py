"""What sets each group of rows apart: its columns, its marker genes or its words.

A trait's effect is Cohen's d: its mean in the group less its mean outside, in units of the two
sides' average spread. It has no p-value, since the same data usually chose the groups.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy import sparse

from manifit._core.validation import check_matrix, check_number, require_length
from manifit._runtime.arrays import Array, Matrix, MatrixLike
from manifit._runtime.errors import InputError
from manifit._runtime.threads import parallel_reduce, spans
from manifit._table import kinds
from manifit._table.encode.base import EncoderSettings
from manifit._table.encode.by_column import fit_encoders
from manifit._table.encode.categories import OTHER
from manifit._table.encode.terms import plain_text
from manifit._table.frames import as_column, as_frame, is_frame

NUMBER, DATE, SHARE, MARKER = "number", "date", "share", "marker"
_LEAST_EFFECT, _NAMING_TRAITS = 0.3, 3
_MOST_LEVELS = 200
_WORDS = {NUMBER: ("high ", "low "), DATE: ("late ", "early ")}


class Trait(NamedTuple):
    """``inside`` and ``outside`` are means. Only a number or a date can have a negative effect."""

    kind: str
    feature: str
    effect: float
    inside: float
    outside: float

    @property
    def phrase(self) -> str:
        """Such as "high age", "town=ely" or "CD79A"."""
        return _WORDS.get(self.kind, ("", ""))[self.effect < 0] + self.feature


class _Block(NamedTuple):
    kind: str
    names: Sequence[str]
    values: Matrix  # with NaN for a missing value


def cluster_traits(
    X: MatrixLike,
    labels: ArrayLike,
    *,
    feature_names: Sequence[str] | None = None,
    types: Mapping[str, str] | None = None,
    top: int = 10,
) -> pl.DataFrame:
    """Name each cluster, and list what sets it apart from the other rows.

    There are no p-values. The same data chose the clusters, so any test would call them different.

    Parameters
    ----------
    X : data frame, array, sparse matrix or AnnData
        The rows. A frame may hold categories, dates, text and missing values. In a matrix that is
        mostly zeros, such as one of genes, only a column that is higher in a cluster counts.
    labels : array of shape (n_rows,), or a fitted :class:`Leiden`
        Each row's cluster.
    feature_names : sequence of str, default=None
        Names for the columns of a matrix. An AnnData has its own.
    types : dict, default=None
        The kinds of some of a frame's columns, as for :class:`TableEncoder`.
    top : int, default=10
        The most traits for each cluster.

    Returns
    -------
    polars.DataFrame
        A row for each trait, with the strongest first. It has the ``cluster``, its ``name`` and its
        number of ``rows``; and the ``trait``, its ``effect`` as Cohen's d, and its means ``inside``
        and ``outside``. A cluster with no effect of 0.3 or more gets one row, with no trait.

    Examples
    --------
    >>> from manifit import cluster_traits
    >>> people = {"age": [21, 23, 22, 60, 64, 62], "height": [180, 160, 170, 171, 159, 181]}
    >>> cluster_traits(people, [0, 0, 0, 1, 1, 1])["name"].to_list()
    ['low age', 'high age']
    """
    check_number("top", top, 1, integer=True)
    clusters, codes = clusters_and_codes(labels)
    return traits_frame(clusters, codes, traits_of(X, codes, feature_names, types, top))


def clusters_and_codes(labels: Any) -> tuple[pl.Series, Array]:
    """Return the distinct labels, with any missing value last, and each row's place among them."""
    column = as_column(getattr(labels, "labels_", labels), "cluster")
    clusters = column.unique().sort(nulls_last=True)
    codes = (column.rank("dense").cast(pl.Int64) - 1).fill_null(len(clusters) - 1)
    return clusters, codes.to_numpy()


def traits_frame(clusters: pl.Series, codes: Array, traits: list[list[Trait]]) -> pl.DataFrame:
    """Return the table of ``cluster_traits``."""
    sizes, none = np.bincount(codes).tolist(), [(None, None, None, None)]
    rows = [
        (code, name_from(own), sizes[code], *figures)
        for code, own in enumerate(traits)
        for figures in [(t.phrase, t.effect, t.inside, t.outside) for t in own] or none
    ]
    schema: dict[str, Any] = {"cluster": int, "name": str, "rows": int, "trait": str}
    schema |= dict.fromkeys(["effect", "inside", "outside"], float)
    frame = pl.DataFrame(rows, schema, orient="row")
    return frame.with_columns(clusters[frame["cluster"]].alias("cluster"))


def name_from(traits: Sequence[Trait]) -> str:
    """Join the strongest few traits, but none with under half the effect of the first."""
    strong = [t for t in traits[:_NAMING_TRAITS] if abs(t.effect) >= abs(traits[0].effect) / 2]
    return ", ".join(trait.phrase for trait in strong) or "no clear trait"


def traits_of(
    X: MatrixLike,
    codes: Array,
    names: Sequence[str] | None = None,
    types: Mapping[str, str] | None = None,
    top: int = 10,
) -> list[list[Trait]]:
    """Return the strongest traits of each group. ``codes`` number the groups from 0."""
    traits: list[list[Trait]] = [[] for _ in range(codes.max() + 1)]
    for kind, features, values in _frame_blocks(X, types) if is_frame(X) else [_matrix(X, names)]:
        require_length(codes, values.shape[0], "labels")
        effects, inside, outside = _effects(values, codes)
        sizes = np.abs(effects) if kind in _WORDS else effects
        for group, own in enumerate(traits):
            for j in np.argsort(-sizes[group], kind="stable")[:top]:
                if sizes[group, j] >= _LEAST_EFFECT:
                    figures = (float(part[group, j]) for part in (effects, inside, outside))
                    own.append(Trait(kind, str(features[j]), *figures))
    return [sorted(own, key=lambda trait: -abs(trait.effect))[:top] for own in traits]


def _matrix(X: MatrixLike, names: Sequence[str] | None) -> _Block:
    names = getattr(X, "var_names", None) if names is None else names
    X = check_matrix(X)
    names = [f"x{j}" for j in range(X.shape[1])] if names is None else [*names]
    if len(names) != X.shape[1]:
        raise InputError(f"X has {X.shape[1]:,} columns, but there are {len(names):,} names")
    sample = X[:: X.shape[0] // 2000 + 1]
    counts = sample.min() >= 0 and 2 * (sample > 0).sum() < sample.shape[0] * sample.shape[1]
    return _Block(MARKER if counts else NUMBER, names, X)


def _frame_blocks(X: Any, types: Mapping[str, str] | None) -> Iterator[_Block]:
    columns = as_frame(X).to_dict()
    found, encoders = fit_encoders(columns, types, EncoderSettings(None, False, _MOST_LEVELS))
    for encoder in encoders:
        name, names = encoder.name, encoder.written_names()
        values = encoder.encode(columns[name])
        if sparse.issparse(values):  # the words of a text
            yield _Block(SHARE, [word.removeprefix(f"{name}:") for word in names], values > 0)
            yield _Block(
                SHARE, [f"no {name}"], (plain_text(columns[name]) == "").to_numpy()[:, None]
            )
        elif found[name] == kinds.DATE:
            yield _Block(DATE, [name], values[:, :1])
        elif found[name] == kinds.BOOLEAN:
            yield _Block(SHARE, [name, f"not {name}"], np.hstack([values, 1 - values]))
        elif values.dtype == bool:
            kept = [j for j, level in enumerate(names) if level != f"{name}={OTHER}"]
            yield _Block(SHARE, [names[j] for j in kept], values[:, kept])
        else:
            yield _Block(NUMBER, names, values)
            yield _Block(SHARE, [f"no {name}"], np.isnan(values[:, :1]))


def _effects(values: Matrix, codes: Array) -> tuple[Array, Array, Array]:
    """Return the effects, and the means inside and outside, each by group and by feature."""
    groups, is_sparse = codes.max() + 1, sparse.issparse(values)
    # Squares about a typical value keep their digits, whatever a column's offset.
    centre = 0 if is_sparse else np.nan_to_num(np.fmax.reduce(values[:100].astype(float), axis=0))

    def sums(start: int, stop: int) -> Array:
        own, part = codes[start:stop], values[start:stop].astype(np.float64)
        members = sparse.csr_array(
            (np.ones(len(own)), (own, np.arange(len(own)))), (groups, len(own))
        )
        if is_sparse:
            counts = np.tile(members.sum(axis=1)[:, None], part.shape[1])
            return np.array(
                [counts, (members @ part).toarray(), (members @ part.power(2)).toarray()]
            )
        known, part = np.isfinite(part), np.nan_to_num(part - centre, posinf=0, neginf=0)
        return np.array([members @ known.astype(float), members @ part, members @ part**2])

    inner = parallel_reduce(lambda span: sums(*span), spans(len(codes), 20_000))
    whole = inner.sum(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        (inside, own), (outside, other), (_, overall) = (
            (total / count, (squares / count - (total / count) ** 2).clip(0))
            for count, total, squares in (inner, whole - inner, whole)
        )
        # The small floor keeps the effect finite where neither side varies.
        effects = (inside - outside) / np.sqrt((own + other) / 2 + overall / 1000)
    effects[~np.isfinite(effects) | (overall < 1e-20 * (inside + centre) ** 2)] = 0
    return effects, inside + centre, outside + centre
