"""The graph in which clusters are sought."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from manifit._graph.search import Neighbors
from manifit._graph.weights import directed
from manifit._manifold.clusters.separation import ONE_WAY
from manifit._runtime.arrays import Array, Matrix

# What a listing adds to an edge. Two listings without a place make an edge, as one place does.
_UNPLACED, _PLACED = 2, 5
_FAR = 1  # A listing that has neither a place nor a short distance adds too little for an edge.


class Edges(NamedTuple):
    """The edges of the distinct rows. In ``mutual``, one that only one end lists weighs little."""

    weights: Matrix
    mutual: Matrix
    counts: Array  # of each row's copies

    @classmethod
    def of(cls, found: Neighbors, counts: Array, k: int) -> "Edges":
        """Join each row to its ``k`` nearest, given the distinct rows' neighbours.

        A row's copies take the first of its ``k`` places, and make a loop. That alone would cut
        rounded data into its single values. So a neighbour that they push out keeps its edge, if
        the two rows are near and list each other. An edge weighs as many pairs as the copies at
        its ends can make.
        """
        own = np.minimum(counts - 1, k)
        has_place = np.arange(found.indices.shape[1]) < (k - own)[:, None]
        # Among few distinct rows nearly all list each other, and that shows nothing.
        is_near = (found.distances <= np.median(found.distances[:, -1])) & (len(counts) > 2 * k)
        listings = np.where(has_place, _PLACED, np.where(is_near, _UNPLACED, _FAR))
        listed = directed(found.indices, listings.astype(np.int8))
        sums = listed.sorted_indices() + listed.T.tocsr()
        pairs = np.minimum(np.repeat(counts, np.diff(sums.indptr)), counts[sums.indices])
        weights = (sums.data >= 2 * _UNPLACED) * pairs.astype(float)
        mutual = weights * np.where(sums.data == _PLACED, ONE_WAY, 1)
        loops = sparse.diags_array((counts * own).astype(float))
        W, M = (
            sparse.csr_array((w, sums.indices, sums.indptr), sums.shape) for w in (weights, mutual)
        )
        return cls(W + loops, M + loops, counts)
