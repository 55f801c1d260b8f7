"""The methods that a table is mapped by, and the one neighbour search that they share."""

from collections.abc import Sequence

from manifit._core import registry
from manifit._core.map_method import MapMethod, MapSettings
from manifit._core.validation import check_choice, check_matrix
from manifit._graph.neighbors import NeighborGraph, check_neighbor_count, neighbor_graph
from manifit._manifold.clusters.estimator import DEFAULT_NEIGHBORS
from manifit._runtime.arrays import Matrix
from manifit._runtime.errors import InputError, listing
from manifit._runtime.progress import listener
from manifit._runtime.spelling import option
from manifit._table.names import as_names


def checked_methods(method: str | Sequence[str], settings: MapSettings) -> dict[str, MapMethod]:
    """Return each method by its name. Refuse a checkpoint that none of them can use."""
    for name in (names := as_names(method) or [str(method)]):
        check_choice("method", name, registry.MAPS)
    methods = {name: registry.map_method(name) for name in names}
    if settings.checkpoint and not any(own.check_checkpoint for own in methods.values()):
        able = [m.title for m in map(registry.map_method, registry.MAPS) if m.check_checkpoint]
        fault = f"{option('checkpoint')} is for {' and '.join(able)}"
        raise InputError(f"{fault}; {listing(names)} has no steps to resume")
    return methods


def shared_graph(
    X: Matrix, methods: Sequence[MapMethod], settings: MapSettings, has_clusters: bool
) -> NeighborGraph:
    """Search once, for as many neighbours as any method or the clusters need."""
    for method in methods:
        if method.check_checkpoint:
            method.check_checkpoint(check_matrix(X), settings)
    listener().progress("neighbours")
    if settings.neighbors is not None:
        check_neighbor_count(settings.neighbors, X.shape[0])
    wanted = [method.graph_neighbors(settings) for method in methods]
    if has_clusters:
        wanted.append(settings.neighbors or DEFAULT_NEIGHBORS)
    count = min(max(wanted), X.shape[0] - 1)
    return neighbor_graph(X, count, metric=settings.distance, random_state=settings.seed)
