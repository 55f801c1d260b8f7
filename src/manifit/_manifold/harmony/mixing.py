"""How well batches are mixed, judged from the neighbours of a sample of the rows."""

import numpy as np

from manifit._graph.search import search
from manifit._runtime.arrays import Array

SAMPLE_ROWS = 3000
_NEIGHBORS = 15


def mixing_of(X: Array, codes: Array, rng: np.random.Generator) -> float:
    """Return the odds that a neighbour is from another batch, over those odds by chance.

    The plain share of such neighbours would be near 1 for many batches that lie in a few heaps.
    """
    sizes = np.bincount(codes)
    if sizes.max() == len(X):
        return 1.0
    k = int(np.clip(len(X) // 10, 1, _NEIGHBORS))
    same = np.mean(codes[search(X, None, k, "exact", rng).indices] == codes[:, None])
    by_chance = sizes @ (sizes - 1) / (len(X) * (len(X) - 1))
    return 1.0 if same <= by_chance else float((1 - same) / same * by_chance / (1 - by_chance))
