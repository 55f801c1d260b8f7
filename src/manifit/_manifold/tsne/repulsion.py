"""The push of every point on every other, through the tree.

With ``q = 1 / (1 + |d|² / ν)`` and the Student kernel ``w = q^((ν + 1) / 2)``, point i gets
``Σ w q (yᵢ - yⱼ)``, and the normaliser is ``Z = Σ w``. ν is 1, or 2 in three dimensions.

The tree is walked once for each leaf, whose points then share one list of sources, each in its
own lane. A node stands in for its points when its radius is below ``angle`` times its distance.
"""

import numpy as np

from manifit._core.arrays import Array
from manifit._core.jit import kernel, subkernel
from manifit._core.simd import load, sqrt, store, zeros
from manifit._manifold.tsne.tree import FIRST, LEAF, MASS, RIGHT, SIZE, STOP

# The kernel is smooth over distances below 1, so a node far smaller than that can stand in for
# its points even at no distance. Dense clumps then cost no more than sparse regions.
_SMOOTH = np.float32(0.1)


@subkernel
def _sources(
    box: Array, links: Array, nodes: Array, angle: float, queue: Array, far: Array, near: Array
) -> tuple[int, int]:
    """List the nodes that are far from ``box`` and the leaves that are near, with no branch."""
    queue[0], head, tail, n_far, n_near = 0, 0, 1, 0, 0
    while head < tail:
        node, squared = np.uint32(queue[np.uint64(head)]), _SMOOTH
        for axis in range(3):
            centre = nodes[node, axis]
            gap = max(box[0, axis] - centre, centre - box[1, axis], np.float32(0))
            squared += gap * gap
        opened, right = nodes[node, SIZE] >= angle * angle * squared, links[node, RIGHT]
        far[np.uint64(n_far)] = near[np.uint64(n_near)] = node
        queue[np.uint64(tail)], queue[np.uint64(tail + 1)] = node + 1, right
        n_far += not opened
        n_near += opened & (right == 0)
        head, tail = head + 1, tail + 2 * (opened & (right != 0))
    return n_far, n_near


@subkernel
def _push(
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
    q = 1 / (dx * dx + (dy * dy + 1))
    w = q * mass
    return sums[0] + w * q * dx, sums[1] + w * q * dy, sums[2], sums[3] + w


@kernel
def repel(
    start: int, stop: int, tree: tuple[Array, ...], angle: float, forces: tuple[Array, ...]
) -> float:
    """Write the forces on the points of a span of leaves, and return their share of Z."""
    points, order, links, nodes, boxes, leaves = tree
    xs, ys, zs = points[0], points[1], points[-1]
    queue = np.empty(len(links) + 2, np.int32)
    far, near = np.empty(len(leaves) + 1, np.int32), np.empty(len(leaves) + 1, np.int32)
    lanes, normaliser = np.empty((4, LEAF), np.float32), 0.0
    for leaf in range(start, stop):
        first = leaf * LEAF
        n_far, n_near = _sources(boxes[leaves[leaf]], links, nodes, angle, queue, far, near)
        at = load(xs, first, LEAF), load(ys, first, LEAF), load(zs, first, LEAF)
        nothing = zeros(points, LEAF)
        sums = nothing, nothing, nothing, nothing
        for entry in range(n_far):
            node = nodes[np.uint32(far[entry])]
            sums = _push(forces, at, (node[0], node[1], node[2], node[MASS]), sums)
        for entry in range(n_near):
            link = links[near[entry]]
            for j in range(np.uint64(link[FIRST]), np.uint64(link[STOP])):
                sums = _push(forces, at, (xs[j], ys[j], zs[j], np.float32(1)), sums)
        for part in range(4):
            store(lanes, part * LEAF, sums[part])
        for lane in range(min(LEAF, len(order) - first)):
            i = np.uint32(order[first + lane])
            forces[0][i, 0], forces[0][i, 1] = lanes[0, lane], lanes[1, lane]
            if len(forces) == 2:
                forces[-1][i, 0] = lanes[2, lane]
            normaliser += lanes[3, lane] - 1  # less the point's own kernel value
    return normaliser
