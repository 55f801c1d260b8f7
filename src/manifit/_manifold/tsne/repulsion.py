"""The repulsive force of every point on every other, by a Barnes-Hut sum over the tree.

With ``q = 1 / (1 + |d|² / ν)`` and the Student kernel ``w = q^((ν + 1) / 2)``, point i gets
``Σ w q (yᵢ - yⱼ)``, and the normaliser is ``Z = Σ w``. ν is 1, or 2 in three dimensions.

The points of a leaf share one list of sources, each point in its own SIMD lane, and a subtree of a
few leaves shares one walk of the tree. Sources act at three levels of detail:

- A far node acts as its centre of mass. It is far if its radius is below ``angle`` times its
  distance.
- A nearer leaf acts through its sketch, which is a few points with the same mean and covariance.
- Only the nearest leaves are summed point by point.
"""

import numpy as np

from manifit._manifold.tsne.tree import FIRST, LEAF, MASS, RIGHT, SIZE, STOP
from manifit._runtime.arrays import Array
from manifit._runtime.cpu import LEVEL
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.simd import load, reciprocal, sqrt, store, zeros

# The kernel is smooth over distances below 1, so a node far smaller than that can stand in for
# its points even at no distance. Dense clumps then cost no more than sparse regions.
_SOFTENING = np.float32(0.1)
_SKETCHED = np.float32(2**2)  # A sketch's error is of the third order: it gets twice the angle.
_SUBTREE_LEAVES = 8
# With AVX2, two divisions take less time than one division and the three products that it needs.
_DIVIDES_QUICKLY = LEVEL == "x86-64-v3"


@subkernel
def _corners(boxes: Array, node: int) -> tuple[np.float32, ...]:
    low, high = boxes[node, 0], boxes[node, 1]
    return low[0], low[1], low[2], high[0], high[1], high[2]


@subkernel
def _softened_distance(box: tuple[np.float32, ...], x: float, y: float, z: float) -> np.float32:
    """Return the squared distance from a box to a point, plus ``_SOFTENING``."""
    zero = np.float32(0)
    dx, dy = max(box[0] - x, x - box[3], zero), max(box[1] - y, y - box[4], zero)
    dz = max(box[2] - z, z - box[5], zero)
    return _SOFTENING + dx * dx + dy * dy + dz * dz


@subkernel
def _subtree_at(links: Array, first: int) -> int:
    """Return the largest node that holds the point at ``first`` and has only a few leaves."""
    node = 0
    while links[node, STOP] - links[node, FIRST] > _SUBTREE_LEAVES * LEAF:
        node = node + 1 if first < links[node + 1, STOP] else links[node, RIGHT]
    return node


@subkernel
def _walk(
    box: tuple[np.float32, ...],
    links: Array,
    nodes: Array,
    angle: float,
    queue: Array,
    far: Array,
    near: Array,
) -> tuple[int, int]:
    """List the nodes that are far from ``box`` and the leaves that are near. Return the counts.

    The loop has no branch: a node is written to every list, and only the right count moves on.
    """
    queue[0], head, tail, n_far, n_near = 0, 0, 1, 0, 0
    while head < tail:
        node = np.uint32(queue[np.uint64(head)])
        squared = _softened_distance(box, nodes[node, 0], nodes[node, 1], nodes[node, 2])
        opened, right = nodes[node, SIZE] >= angle * angle * squared, links[node, RIGHT]
        far[np.uint64(n_far)] = near[np.uint64(n_near)] = node
        queue[np.uint64(tail)], queue[np.uint64(tail + 1)] = node + 1, right
        n_far += not opened
        n_near += opened & (right == 0)
        head, tail = head + 1, tail + 2 * (opened & (right != 0))
    return n_far, n_near


@subkernel
def _classify_near_leaves(
    box: tuple[np.float32, ...], nodes: Array, angle: float, near: Array, lists: Array, n_far: int
) -> tuple[int, int, int]:
    """Sort the leaves near a subtree by how they act on the one leaf whose ``box`` is given.

    The rows of ``lists`` take the far, the sketched and the summed ones. Return their lengths.
    """
    n_sketched = n_summed = 0
    for entry in range(len(near)):
        node = np.uint32(near[entry])
        squared = _softened_distance(box, nodes[node, 0], nodes[node, 1], nodes[node, 2])
        reach = angle * angle * squared
        opened, summed = nodes[node, SIZE] >= reach, nodes[node, SIZE] >= _SKETCHED * reach
        lists[0, np.uint64(n_far)] = lists[1, np.uint64(n_sketched)] = node
        lists[2, np.uint64(n_summed)] = node
        n_far += not opened
        n_sketched += opened & (not summed)
        n_summed += summed
    return n_far, n_sketched, n_summed


@subkernel
def _add_source(
    planes: tuple[Array, ...],
    at: tuple[Array, ...],
    source: tuple[float, ...],
    sums: tuple[Array, ...],
) -> tuple[Array, ...]:
    """Add one source's force and kernel value to ``sums``, for a vector of points."""
    x, y, z, mass = source
    dx, dy, dz = at[0] - x, at[1] - y, at[2] - z
    if len(planes) == 2:
        q = 2 / (dx * dx + (dy * dy + (dz * dz + 2)))
        w = q * sqrt(q) * mass
        return sums[0] + w * q * dx, sums[1] + w * q * dy, sums[2] + w * q * dz, sums[3] + w
    inverse = dx * dx + (dy * dy + 1)
    q = 1 / inverse if _DIVIDES_QUICKLY else reciprocal(inverse)
    w = q * mass
    return sums[0] + w * q * dx, sums[1] + w * q * dy, sums[2], sums[3] + w


@kernel(allocates=True)
def repel(
    start: int, stop: int, tree: tuple[Array, ...], angle: float, forces: tuple[Array, ...]
) -> float:
    """Write the forces on the points of a span of leaves, and return their share of Z."""
    points, order, links, nodes, boxes, leaves, sketches = tree
    xs, ys, zs = points[0], points[1], points[-1]
    queue = np.empty(len(links) + 2, np.int32)
    near, lists = np.empty(len(leaves) + 1, np.int32), np.empty((3, len(leaves) + 1), np.int32)
    lanes, normaliser = np.empty((4, LEAF), np.float32), 0.0
    subtree = n_shared = n_near = 0
    for leaf in range(start, stop):
        first = leaf * LEAF
        if leaf == start or first >= links[subtree, STOP]:
            subtree = _subtree_at(links, first)
            box = _corners(boxes, subtree)
            n_shared, n_near = _walk(box, links, nodes, angle, queue, lists[0], near)
        box = _corners(boxes, np.int64(leaves[leaf]))
        n_far, n_sketched, n_summed = _classify_near_leaves(
            box, nodes, angle, near[:n_near], lists, n_shared
        )
        at = load(xs, first, LEAF), load(ys, first, LEAF), load(zs, first, LEAF)
        nothing = zeros(points, LEAF)
        sums = nothing, nothing, nothing, nothing
        for entry in range(n_far):
            node = nodes[np.uint32(lists[0, entry])]
            sums = _add_source(forces, at, (node[0], node[1], node[2], node[MASS]), sums)
        for entry in range(n_sketched):
            other, count = np.uint32(lists[1, entry]), 2 * len(forces) + 2
            own = np.uint64(links[other, FIRST] // LEAF)
            share = nodes[other, MASS] / np.float32(count)
            for j in range(count):
                x, y, z = sketches[own, j, 0], sketches[own, j, 1], sketches[own, j, 2]
                sums = _add_source(forces, at, (x, y, z, share), sums)
        for entry in range(n_summed):
            link = links[np.uint32(lists[2, entry])]
            for j in range(np.uint64(link[FIRST]), np.uint64(link[STOP])):
                sums = _add_source(forces, at, (xs[j], ys[j], zs[j], np.float32(1)), sums)
        for part in range(4):
            store(lanes, part * LEAF, sums[part])
        for lane in range(min(LEAF, len(order) - first)):
            i = np.uint32(order[first + lane])
            forces[0][i, 0], forces[0][i, 1] = lanes[0, lane], lanes[1, lane]
            if len(forces) == 2:
                forces[-1][i, 0] = lanes[2, lane]
            normaliser += lanes[3, lane] - 1  # less the point's own kernel value
    return normaliser
