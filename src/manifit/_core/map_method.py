"""What a map tells ``manifit map`` about itself."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.files import PathLike

NEIGHBORS_ONLY = (
    "Trust who is next to whom. The gaps between clusters, and the clusters' sizes and densities, "
    "do not measure anything in the data."
)


class MapSettings(NamedTuple):
    """The choices of the command that a map may follow."""

    distance: str = "euclidean"
    perplexity: float = 30
    neighbors: int | None = None
    checkpoint: PathLike | None = None
    seed: int = 0


class FittedMap(NamedTuple):
    """An estimator that can be saved, the rows' coordinates, and notes on what it chose."""

    model: Any
    points: Array
    notes: Sequence[str] = ()


def _usual_graph(settings: MapSettings) -> int:
    return max(30, settings.neighbors or 0)  # enough for LLE's choice, the eigenmap and the scores


class MapMethod(NamedTuple):
    """One ``--method``."""

    title: str
    estimator: type
    # Takes the rows, their NeighborGraph, the settings, and a function to report steps to.
    fit: Callable[[Matrix, Any, MapSettings, Callable[[int, int], None]], FittedMap]
    caveat: str = NEIGHBORS_ONLY  # how the page says that the map must be read
    graph_neighbors: Callable[[MapSettings], int] = _usual_graph
    wants_few_columns: bool = True  # Wide rows are then reduced to principal components first.
    # For a method that can resume: refuses, before any long work, a checkpoint of other rows.
    check_checkpoint: Callable[[Matrix, MapSettings], object] | None = None
    # Where methods share a class of estimator: whether a fitted one is of this method.
    recognises: Callable[[Any], bool] = lambda model: True
