"""The score that chooses LLE's number of neighbours: how well a map keeps geodesic distances.

Too few neighbours let the map collapse, and too many cut across folds. Both faults show when the
map is compared with the shortest paths through a graph of few neighbours, which follow the folds.
"""

import numpy as np
from scipy.sparse import csgraph

from manifit._graph.search import Neighbors
from manifit._graph.weights import directed
from manifit._optim.nonnegative import nonnegative_least_squares
from manifit._runtime.arrays import Array

CANDIDATES = (5, 6, 7, 8, 9, 10, 12, 14, 16, 19, 22, 26, 30)
_PATH_NEIGHBORS = 6
_SOURCES, _TARGETS = 40, 1000


class Geodesics:
    """Path lengths between a sample of pairs of rows."""

    def __init__(self, found: Neighbors, rng: np.random.Generator) -> None:
        indices, distances = (part[:, :_PATH_NEIGHBORS] for part in found[:2])
        n = len(indices)
        sources = rng.choice(n, min(n, _SOURCES), replace=False)
        targets = rng.choice(n, min(n, _TARGETS), replace=False)
        graph = directed(indices, distances / np.float64(distances.max() or 1))
        lengths = csgraph.dijkstra(graph, directed=False, indices=sources)[:, targets]
        first, second = np.nonzero(np.isfinite(lengths))
        self._pairs = sources[first], targets[second]
        self._lengths = lengths[first, second]

    def agreement(self, points: Array) -> float:
        """Return the correlation of the path lengths with the distances between ``points``.

        LLE gives all its axes the same variance, so each is first stretched to fit the paths best.
        """
        squares = (points[self._pairs[0]] - points[self._pairs[1]]) ** 2
        squares /= np.linalg.norm(squares, axis=0).clip(1e-300)
        q, r = np.linalg.qr(squares)
        mapped = np.sqrt(squares @ nonnegative_least_squares(r, self._lengths**2 @ q))
        return float(np.corrcoef(mapped, self._lengths)[0, 1]) if mapped.std() > 0 else 0.0
