"""UMAP and Leiden.

UMAP's times include the neighbour search. umap-learn has no seed, so that it uses all cores, and
its kernels are compiled beforehand. The search is most of the photo patches' time, because it must
find 95% of the true neighbours among 192 columns. The million rows are those of the suite `scale`.

Quality is judged with no code of ours. Recall is the share of each row's 10 nearest neighbours that
are among its 10 nearest on the map, and trustworthiness is that of 2,000 rows among all. Both
Leidens get one graph of 15 neighbours, and igraph computes both modularities, which are the medians
of seven seeds.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import igraph
import numpy as np
import umap
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

import manifit
from benchmarks import jobs
from benchmarks.data import f70, noisy_f70, photo_patches
from benchmarks.measure import Row, difference, peak_gigabytes, speed, timed, timed_peer
from benchmarks.quality import recall, ten_nearest

PEERS = ["umap-learn", "pynndescent", "igraph"]


def trustworthiness(X: np.ndarray, Y: np.ndarray) -> float:
    """Venna and Kaski's measure at 10 neighbours, for 2,000 of the rows among them all."""
    (n, k), excess = (len(X), 10), []
    found = ten_nearest(Y)
    for rows in np.array_split(np.random.default_rng(0).choice(n, 2000, replace=False), 20):
        distances = cdist(X[rows], X, "sqeuclidean")
        shown = np.take_along_axis(distances, found[rows], 1)
        excess += [np.sum(distances < own[:, None], axis=1) - k for own in shown.T]
    return 1 - 2 * np.mean(np.concatenate(excess).clip(0)) / (2 * n - 3 * k - 1)


def beside_umap_learn(name: str, X: np.ndarray) -> Iterator[Row]:
    seconds, ours = timed(lambda: manifit.UMAP(random_state=0).fit_transform(X))
    peer_seconds, theirs = timed_peer(lambda: umap.UMAP(n_jobs=-1).fit_transform(X))
    yield speed(f"UMAP of {name}", seconds, "umap-learn", peer_seconds)
    true, maps = ten_nearest(X), (ours, theirs)
    yield difference("… 10-neighbour recall", *(recall(true, ten_nearest(Y)) for Y in maps))
    yield difference("… trustworthiness", *(trustworthiness(X, Y) for Y in maps))


def a_million_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for rows in (30_000, 1_000_000):  # The first compiles.
            np.savez(Path(folder) / "rows.npz", *noisy_f70(rows))
            peak, seconds = peak_gigabytes(jobs.umap_at_scale, Path(folder))
    yield Row("UMAP of 1,000,000 × 50", f"{seconds:.3g} s")
    yield Row("… peak memory of the process", f"{peak:.2f} GB")


def beside_igraph(X: np.ndarray) -> Iterator[Row]:
    graph = manifit.neighbor_graph(X, 15, random_state=0)
    rows = np.repeat(np.arange(len(X)), 15)
    edges = sparse.coo_array((np.ones(len(rows)), (rows, graph.indices.ravel())))
    peer = igraph.Graph(len(X), np.transpose(sparse.triu(edges + edges.T).nonzero()))
    figures = []
    for seed in range(7):
        seconds, ours = timed(partial(manifit.Leiden(random_state=seed).fit, X, graph=graph), 1)
        peer_seconds, theirs = timed(partial(peer.community_leiden, "modularity"), 1)
        figures.append([seconds, peer_seconds, peer.modularity(ours.labels_), theirs.modularity])
    seconds, peer_seconds, *modularities = np.median(figures, axis=0)
    yield speed("Leiden on F70's graph", seconds, "igraph", peer_seconds)
    yield difference("… modularity", *modularities)


def run() -> Iterator[Row]:
    X = f70()[0]
    for estimator in (manifit.UMAP(), umap.UMAP(n_jobs=-1), manifit.Leiden()):
        estimator.fit(X[:5000])  # compiles
    yield from beside_umap_learn("F70", X)
    yield from beside_umap_learn("40,000 photo patches", photo_patches(40_000))
    sizes = np.geomspace(100, 10_000, 20).astype(int)
    blobs = make_blobs(sizes, 30, random_state=0)[0].astype(np.float32)
    yield from beside_umap_learn(f"20 unequal clusters, {len(blobs):,} × 30", blobs)
    yield from beside_umap_learn("5,000 rows of F70", X[:5000])
    yield from beside_umap_learn("10,000 rows of F70", X[:10_000])
    yield from beside_umap_learn("7,500 photo patches", photo_patches(7500))
    yield from beside_igraph(X)
    yield from a_million_rows()
