"""Single cells.

The counts are simulated, for 15 kinds of cell. Each library takes them to logarithms of their
shares, 50 principal components, a graph of 15 neighbours, a UMAP, Leiden clusters and marker genes.
scanpy uses its faster Leiden, that of igraph. `map_table` also finds and names two more levels of
clusters, scores the map, and gives each cell a novelty.
"""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scanpy as sc
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

import manifit
from benchmarks.measure import Row, difference, speed, timed
from benchmarks.quality import recall, ten_nearest

PEERS = ["scanpy", "umap-learn", "igraph"]


class Analysis(NamedTuple):
    """What either library finds."""

    components: np.ndarray
    points: np.ndarray
    clusters: np.ndarray


def counts(cells: int, genes: int = 2000, kinds: int = 15) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Poisson counts of unequally common kinds of cell, which also vary along five gradients."""
    rng = np.random.default_rng(0)
    shares = np.geomspace(1, 10, kinds)
    kind = rng.choice(kinds, cells, p=shares / shares.sum())
    markers = 2 * rng.random((kinds, genes)) * (rng.random((kinds, genes)) < 0.05)
    profiles, gradients = rng.normal(-3, 1.3, genes) + markers, rng.normal(0, 0.15, (5, genes))
    blocks = []
    for own in np.array_split(kind, 20):
        depths, places = rng.normal(0, 0.3, (len(own), 1)), rng.normal(size=(len(own), 5))
        drawn = rng.poisson(np.exp(profiles[own] + places @ gradients + depths))
        blocks.append(sparse.csr_matrix(drawn, dtype=np.float32))
    return sparse.vstack(blocks), kind


def with_manifit(X: sparse.csr_matrix) -> Analysis:
    logs = (1e4 * normalize(X, "l1")).log1p()
    components = manifit.PCA(50, random_state=0).fit_transform(logs)
    graph = manifit.neighbor_graph(components, 15, random_state=0)
    points = manifit.UMAP(random_state=0).fit_transform(components, graph=graph)
    clusters = manifit.Leiden(random_state=0).fit(components, graph=graph).labels_
    manifit.cluster_traits(logs, clusters)
    return Analysis(components, points, clusters)


def in_one_call(X: sparse.csr_matrix) -> manifit.TableMap:
    return manifit.map_table(sc.AnnData(X), "umap", clusters=True)


def with_scanpy(X: sparse.csr_matrix) -> Analysis:
    cells = sc.AnnData(X.copy())
    sc.pp.normalize_total(cells, target_sum=1e4)
    sc.pp.log1p(cells)
    sc.pp.pca(cells, 50)
    sc.pp.neighbors(cells)
    sc.tl.umap(cells)
    sc.tl.leiden(cells, flavor="igraph", n_iterations=2)
    sc.tl.rank_genes_groups(cells, "leiden")
    return Analysis(cells.obsm["X_pca"], cells.obsm["X_umap"], cells.obs["leiden"].to_numpy())


def run() -> Iterator[Row]:
    warnings.simplefilter("ignore")
    sc.settings.n_jobs = -1
    # scanpy calls this on PyNNDescent's result, which is now an array and lacks it.
    sparse.csr_array.getnnz = sparse.csr_matrix.getnnz
    X, kinds = counts(50_000)
    for analyse in (with_manifit, in_one_call, with_scanpy):
        analyse(X[:9000])  # compiles
    seconds, ours = timed(lambda: with_manifit(X))
    call_seconds, mapped = timed(lambda: in_one_call(X))
    peer_seconds, theirs = timed(lambda: with_scanpy(X))
    yield speed("50,000 cells × 2,000 genes", seconds, "scanpy", peer_seconds)
    true = ten_nearest(theirs.components)
    a, b = (recall(true, ten_nearest(found.points)) for found in (ours, theirs))
    yield difference("… the map's 10-neighbour recall", a, b)
    a, b = (adjusted_rand_score(kinds, found.clusters) for found in (ours, theirs))
    yield Row("… the clusters' accuracy, as an adjusted Rand index", f"{a:.3f}", f"{b:.3f}")
    yield speed("the same, by `map_table`", call_seconds, "scanpy", peer_seconds)
    a = adjusted_rand_score(kinds, mapped.clusters)
    yield Row("… the clusters' accuracy, as an adjusted Rand index", f"{a:.3f}", f"{b:.3f}")
