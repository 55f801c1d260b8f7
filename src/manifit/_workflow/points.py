"""A table's rows as points for a neighbour search: encoded, and reduced if they are wide."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from manifit._core.validation import check_choice
from manifit._manifold.pca import PCA
from manifit._runtime.arrays import Matrix
from manifit._runtime.progress import listener
from manifit._table.encode.survey import survey_of
from manifit._table.schema import Schema
from manifit._table.table import Table

# Reducing wide rows removes noise from their distances, and speeds the search.
_WIDE, _REDUCED = 100, 50


class Points(NamedTuple):
    """The points, the fitted ``encoder`` that gave them, and notes on what it decided.

    ``encoded`` are the rows before any reduction.
    """

    X: Matrix
    encoded: Matrix
    schema: Schema
    encoder: Any
    notes: list[str]


def reducer_for(X: Any, seed: int) -> PCA | None:
    """Return an unfitted PCA for rows too wide to search as they are, or else None."""
    return PCA(_REDUCED, random_state=seed) if min(X.shape) > _WIDE else None


def points_of(
    table: Table,
    ignore: Sequence[str],
    types: Mapping[str, str] | None,
    distance: str,
    seed: int,
    reduce: bool = True,
    has_batches: bool = False,
    **encoding: Any,
) -> Points:
    """Encode the rows with these parameters of ``TableEncoder``, and ``reduce`` wide ones."""
    check_choice("distance", distance, ("euclidean", "cosine"))
    listener().progress("encoding")
    survey = survey_of(table, ignore, types, text_components=_REDUCED, **encoding)
    X, encoder, notes = survey.features, survey.encoder, [*table.notes, *survey.encoder.notes_]
    # Centring would change the angles, so cosine distances are taken on the rows as they are.
    reducer = reducer_for(X, seed) if reduce and distance == "euclidean" else None
    if has_batches and X.shape[1] > _WIDE:  # Harmony needs few columns, however few the rows.
        reducer = PCA(min(_REDUCED, max(X.shape[0] - 1, 1)), random_state=seed)
    if reducer is None:
        return Points(X, X, survey.schema, encoder, notes)
    listener().progress("principal components")
    points, steps = reducer.fit_transform(X), Pipeline([("encode", encoder), ("reduce", reducer)])
    count, kept = reducer.n_components_, reducer.explained_variance_ratio_.sum()
    notes.append(f"reduced to {count} principal components, {kept:.0%} of the variance")
    return Points(points, X, survey.schema, steps, notes)


def encoder_and_reducer(encoder: Any) -> tuple[Any, PCA | None]:
    """Return the two steps of what :func:`points_of` fitted."""
    return (encoder[0], encoder[1]) if isinstance(encoder, Pipeline) else (encoder, None)
