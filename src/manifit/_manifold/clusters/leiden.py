"""The Leiden algorithm (Traag, Waltman and van Eck, 2019).

    maximise  Σ (share of the edges within a cluster - resolution · (its share of the degrees)²)

A pass moves single nodes to better clusters, splits each cluster into well-connected parts, and
repeats on the graph of those parts until nothing merges. Passes stop when one gains under ``_TOL``.
"""

import numpy as np
from scipy import sparse

from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.threads import spans

_TOL = 1e-3
_VISITS_A_CALL = 300_000
# On a large graph, visiting each node more often than this gains less than the next pass does.
_SWEEPS = 3

Graph = tuple[Array, Array, Array, Array]  # the rows' starts, the columns, the weights, the degrees


def leiden(
    W: Matrix,
    resolution: float,
    rng: np.random.Generator,
    sizes: Array | None = None,
    most_passes: int = 10,
) -> tuple[Array, float]:
    """Return each node's cluster, with the largest first, and the modularity.

    ``W`` is a symmetric matrix of weights, and ``sizes`` are the rows that each node stands for.
    Every cluster is connected.
    """
    degrees = W.sum(axis=1).astype(float)
    if W.diagonal().any():  # A loop counts only in a degree.
        W = W - sparse.diags_array(W.diagonal())
    edges = W.indptr.astype(np.int64), W.indices.astype(np.int32), W.data.astype(np.float32)
    graph, labels = (*edges, degrees), np.arange(W.shape[0], dtype=np.int32)
    score = -np.inf
    for _ in range(most_passes):
        before, (labels, score) = score, _one_pass(graph, labels, resolution, rng)
        if score - before < _TOL:
            break
    return largest_first(labels, sizes), score


def largest_first(labels: Array, sizes: Array | None) -> Array:
    """Return the clusters renumbered by their rows, of which each node stands for ``sizes``."""
    return np.argsort(np.argsort(-np.bincount(labels, sizes), kind="stable"))[labels]


def _one_pass(
    graph: Graph, labels: Array, resolution: float, rng: np.random.Generator
) -> tuple[Array, float]:
    """Return better labels, and their modularity.

    Joining two nodes of degrees d and e gains the weight of their edge, less ``cost · d · e``.
    """
    node_of: Array = np.arange(len(labels))
    total = graph[3].sum()
    cost = resolution / total
    while True:
        n, degrees = len(labels), graph[3]
        room, order = (np.zeros(n, np.float32), np.empty(n + 1, np.int32)), _visiting_order(n, rng)
        sizes, totals = np.bincount(labels, minlength=n), np.bincount(labels, degrees, n)
        unused = np.flatnonzero(sizes == 0)
        clusters = labels, totals, sizes, np.resize(unused, n)
        work = order.copy(), np.ones(n, bool), np.array([0, n, len(unused)])
        for start, stop in spans(_SWEEPS * max(n, 10_000), _VISITS_A_CALL):
            _move_nodes(graph, clusters, work, stop - start, cost, room)
        parts, outward = np.arange(n, dtype=np.int32), np.empty(n)
        _weigh_within(graph, labels, outward)
        merged = parts, degrees.copy(), outward, np.ones(n, bool)
        for nodes in np.array_split(order, n // _VISITS_A_CALL + 1):
            _refine(graph, labels, totals, nodes, merged, cost, room)
        is_part = parts == np.arange(n)
        if is_part.all():  # Each node is connected within, and none gains by joining another.
            cut, shares = graph[2].sum(dtype=float) / total, degrees / total
            return node_of.astype(np.int32), float(1 - cut - resolution * shares @ shares)
        parts = _renumbered(parts)
        graph, labels = _contracted(graph, parts, room), _renumbered(labels[is_part])
        node_of = parts[node_of]


def _visiting_order(n: int, rng: np.random.Generator) -> Array:
    """Return the nodes in shuffled runs, which read memory faster than a full shuffle does."""
    run = min(n // 256 + 1, 64)
    order = (run * rng.permutation(-(-n // run))[:, None] + np.arange(run)).ravel()
    return order[order < n]


def _renumbered(groups: Array) -> Array:
    return (np.cumsum(np.bincount(groups) > 0, dtype=np.int32) - np.int32(1))[groups]


def _contracted(graph: Graph, parts: Array, room: tuple[Array, Array]) -> Graph:
    """Return the graph whose nodes are the parts. An inner edge counts only in a degree."""
    degrees, n = np.bincount(parts, graph[3]), len(parts)
    members = sparse.csc_array((np.ones(n, bool), parts, np.arange(n + 1))).tocsr()
    starts = np.zeros(len(degrees) + 1, np.int64)
    coarse = starts, np.empty_like(graph[1]), np.empty_like(graph[2]), degrees
    listed = members.indptr.astype(np.int64), members.indices.astype(np.int64)
    _join_edges(graph, parts, listed, coarse, room)
    return starts, coarse[1][: starts[-1]], coarse[2][: starts[-1]], degrees


@kernel
def _join_edges(
    graph: Graph,
    parts: Array,
    members: tuple[Array, Array],
    coarse: Graph,
    room: tuple[Array, Array],
) -> None:
    (firsts, nodes), (starts, columns, weights, _), (links, touched) = members, coarse, room
    for part in range(len(starts) - 1):
        count, end = 0, starts[part]
        for at in range(firsts[part], firsts[part + 1]):
            count = _weigh_neighbors(graph, nodes[at], parts, room, count)
        for j in range(count):
            if touched[j] != part:
                columns[end], weights[end] = touched[j], links[touched[j]]
                end += 1
            links[touched[j]] = 0
        starts[part + 1] = end


@kernel
def _weigh_within(graph: Graph, labels: Array, out: Array) -> None:
    """Sum each node's edges to the rest of its own cluster."""
    starts, columns, weights, _ = graph
    for node in range(len(out)):
        total = np.float32(0)
        for edge in range(np.uint64(starts[node]), np.uint64(starts[node + 1])):
            total += weights[edge] * np.float32(labels[np.uint32(columns[edge])] == labels[node])
        out[node] = total


@subkernel
def _weigh_neighbors(
    graph: Graph, node: int, groups: Array, room: tuple[Array, Array], count: int
) -> int:
    """Add a node's edges to each group's link, list the new groups, and return the new count."""
    (starts, columns, weights, _), (links, touched) = graph, room
    for edge in range(np.uint64(starts[node]), np.uint64(starts[node + 1])):
        group = np.uint32(groups[np.uint32(columns[edge])])
        touched[np.uint64(count)] = group
        count += links[group] == 0
        links[group] += weights[edge]
    return count


@kernel
def _move_nodes(
    graph: Graph,
    clusters: tuple[Array, Array, Array, Array],
    work: tuple[Array, Array, Array],
    visits: int,
    cost: float,
    room: tuple[Array, Array],
) -> None:
    """Give nodes from a circular queue their best clusters, and queue the neighbours left behind.

    ``state`` holds the queue's head and length, and the height of the stack of ``unused`` labels.
    """
    (starts, columns, _, degrees), (labels, totals, sizes, unused) = graph, clusters
    (queue, is_queued, state), (links, touched) = work, room
    for _ in range(visits):
        if not state[1]:
            return
        node = queue[state[0]]
        state[0], state[1], is_queued[node] = (state[0] + 1) % len(queue), state[1] - 1, False
        count, own = _weigh_neighbors(graph, node, labels, room, 0), labels[node]
        totals[own] -= degrees[node]
        sizes[own] -= 1
        best, gain = np.int64(own), links[own] - cost * degrees[node] * totals[own] + 1e-9
        for j in range(count):
            group = touched[j]
            other_gain = links[group] - cost * degrees[node] * totals[group]
            if other_gain > gain:
                best, gain = np.int64(group), other_gain
            links[group] = 0
        if gain < 0 and sizes[own]:  # It is best alone.
            state[2] -= 1
            best = unused[state[2]]
        labels[node] = best
        totals[best] += degrees[node]
        sizes[best] += 1
        if not sizes[own]:
            unused[state[2]] = own
            state[2] += 1
        for edge in range(starts[node], starts[node + 1] if best != own else 0):
            other = columns[edge]
            if labels[other] != best and not is_queued[other]:
                queue[(state[0] + state[1]) % len(queue)], is_queued[other] = other, True
                state[1] += 1


@kernel
def _refine(
    graph: Graph,
    labels: Array,
    cluster_totals: Array,
    nodes: Array,
    merged: tuple[Array, Array, Array, Array],
    cost: float,
    room: tuple[Array, Array],
) -> None:
    """Join each node that is still alone to the best well-connected part of its own cluster.

    A part is well connected if its ``outward`` edges, to the rest of the cluster, outweigh chance.
    It is numbered by its first node.
    """
    (parts, totals, outward, is_alone), (links, touched) = merged, room
    for at in range(len(nodes)):
        node = nodes[at]
        whole, degree = cluster_totals[labels[node]], totals[node]
        if not is_alone[node] or outward[node] < cost * degree * (whole - degree):
            continue
        best, gain, link = node, 0.0, 0.0
        for j in range(_weigh_neighbors(graph, node, parts, room, 0)):
            part = touched[j]
            other_gain = links[part] - cost * degree * totals[part]
            is_open = outward[part] >= cost * totals[part] * (whole - totals[part])
            if other_gain > gain and labels[part] == labels[node] and is_open:
                best, gain, link = np.int64(part), other_gain, np.float64(links[part])
            links[part] = 0
        if best != node:
            parts[node], is_alone[node], is_alone[best] = best, False, False
            totals[best] += degree
            outward[best] += outward[node] - 2 * link
