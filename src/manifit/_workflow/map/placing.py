"""New rows on a fitted map: their points, and then their places, novelty and clusters."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
from sklearn import config_context

from manifit._core.validation import check_new_rows
from manifit._graph.reference import NewRows
from manifit._manifold.base import NeighborMap
from manifit._model.emptied import not_warning_of
from manifit._report.clusters import NamedClusters
from manifit._rows.rows import dense, stacked
from manifit._runtime.arrays import Array
from manifit._runtime.errors import listing
from manifit._runtime.progress import listener
from manifit._runtime.spelling import option
from manifit._runtime.warning import warn
from manifit._table.table import Table, naming_places
from manifit._workflow.map.batches import new_batches
from manifit._workflow.map.clustering import VOTERS, cluster_columns, levels_of_new
from manifit._workflow.map.novelty import unknown_texts
from manifit._workflow.map.residuals import squared_residuals
from manifit._workflow.points import encoder_and_reducer

if TYPE_CHECKING:
    from manifit._workflow.map.table_map import TableMap


class NewPoints(NamedTuple):
    """What a map's estimator takes of some rows, and what that has lost of them."""

    X: Any
    squares: Array | None  # of the residuals outside the components, if there are any
    unknown: dict[str, Array]  # for each text, the rows with no known word
    unseen: dict[str, Array]  # for some columns, the rows with a value that no fitted row had
    batches: pl.Series | None = None


class Judged(NamedTuple):
    """New rows' fitted neighbours, their ``novelty``, and their clusters at each level."""

    located: NewRows
    novelty: Array
    levels: list[NamedClusters]


def points_of_new(mapped: "TableMap", table: Table, allow_missing: bool = False) -> NewPoints:
    """Encode and reduce the rows, and remove the effects of their batches."""
    absent = mapped.schema_.absent(table) if allow_missing else ()
    with naming_places(table), not_warning_of(absent), config_context(transform_output="default"):
        points, *others = (
            _reduced(mapped, block, allow_missing) for block in mapped.schema_.blocks(table)
        )
    if others:  # Only a matrix comes in blocks, and it has no text.
        X, squares, *_ = zip(points, *others, strict=True)
        joined = None if points.squares is None else np.concatenate(squares)
        points = NewPoints(stacked(X), joined, {}, {})
    if mapped.harmony_ is None:
        return points
    batches, notes = new_batches(mapped.harmony_, table, str(mapped.batch))
    listener().notes(notes)
    corrected = mapped.harmony_.transform(dense(points.X), batch=batches)
    return points._replace(X=np.asarray(corrected), batches=batches)


def _reduced(mapped: "TableMap", table: Table, allow_missing: bool) -> NewPoints:
    columns = mapped.schema_.align(table, allow_missing)
    if mapped._novelty is None:  # The encoder may be any pipeline of the caller's.
        return NewPoints(mapped.encoder_.transform(columns), None, {}, {})
    encoder, reducer = encoder_and_reducer(mapped.encoder_)
    unknown = unknown_texts(encoder, columns, encoded := encoder.transform(columns))
    unseen = mapped._novelty.usual.unseen(mapped.schema_, table, columns)
    if reducer is None:
        return NewPoints(encoded, None, unknown, unseen)
    X = reducer.transform(encoded)
    return NewPoints(X, squared_residuals(encoded, X, reducer.mean_), unknown, unseen)


def keeps_rows(mapped: "TableMap") -> bool:
    """Return whether a map has fitted rows to compare new ones with."""
    reference = getattr(mapped.estimator_, "_reference", None)
    return (
        isinstance(mapped.estimator_, NeighborMap) and getattr(reference, "rows", None) is not None
    )


def judged(mapped: "TableMap", points: NewPoints, located: NewRows | None = None) -> Judged:
    """Judge rows on a map that keeps its own. Their neighbours are sought, unless ``located``."""
    reference, levels = mapped.estimator_._reference, mapped._levels()
    wanted = VOTERS if levels else reference.n_neighbors
    if located is None:
        located = reference.locate(check_new_rows(points.X, mapped.estimator_), wanted)
    located = _nearest(located, wanted)
    if mapped._novelty is None:
        novelty = reference.novelty(located)
    else:
        novelty = mapped._novelty.novelty(
            reference, located, points.squares, points.unknown, points.unseen
        )
    return Judged(located, novelty, levels_of_new(levels, reference, located) if levels else [])


def placed_columns(mapped: "TableMap", table: Table, allow_missing: bool) -> dict[str, Array]:
    """Return what ``manifit predict`` writes of new rows."""
    points, last = points_of_new(mapped, table, allow_missing), mapped.estimator_
    if not keeps_rows(mapped):
        places = last.transform(points.X)
        columns = coordinates(places.to_numpy() if hasattr(places, "to_numpy") else places)
        return columns | last._extra_columns(points.X)
    if varied := [name for name in points.unseen if name not in mapped.schema_.columns]:
        warn(
            f"{listing(varied, 3)} never varied in the fit, so rows with another value there count "
            f"as novel; if that means nothing, pass {option('drop', varied[0])}"
        )
    # One search serves the places, the novelty and the clusters.
    wanted = max(last._placing_neighbors(), VOTERS)
    located = last._reference.locate(check_new_rows(points.X, last), wanted)
    places = last._places(_nearest(located, last._placing_neighbors()))
    found = judged(mapped, points, located)
    return coordinates(places) | {"novelty": found.novelty} | cluster_columns(found.levels)


def _nearest(located: NewRows, k: int) -> NewRows:
    """Return the rows with only their ``k`` nearest neighbours."""
    indices, distances = (np.ascontiguousarray(own[:, :k]) for own in located.neighbors[:2])
    return located._replace(
        neighbors=located.neighbors._replace(indices=indices, distances=distances)
    )


def coordinates(points: Array, name: str = "map") -> dict[str, Array]:
    """Return the columns that a map adds to a table."""
    return {f"{name}_{axis}": column for axis, column in enumerate(points.T, 1)}
