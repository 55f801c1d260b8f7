"""Neighbours.

Every row's k nearest are found, with the index's construction included. Recall is judged on 1,000
rows by brute force. Each peer is set to come within 0.005 of manifit's: faiss by its probes, of 2√n
inverted lists, or by its exact search if that is quicker; PyNNDescent by longer lists, until it
takes three times as long. Each peer's search runs once.

faiss carries its own OpenBLAS, whose Zen kernels leave AVX-512 unused. On a processor that has it,
that flatters manifit.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

import faiss
import numpy as np
from pynndescent import NNDescent
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_info

import manifit
from benchmarks.data import f70, fashion
from benchmarks.measure import Row, speed, timed

PEERS = ["faiss-cpu", "pynndescent"]
_JUDGED = 1000  # rows, whose true neighbours are found by scikit-learn's brute force
_TRIED = 8192  # rows, which fill whole blocks of faiss's exact search
Recall = Callable[[np.ndarray], float]


def judge(X: np.ndarray, k: int) -> Recall:
    """Of lists that may hold a row itself."""
    rows = np.random.default_rng(1).choice(len(X), _JUDGED, replace=False)
    search = NearestNeighbors(n_neighbors=k + 1, algorithm="brute").fit(X)
    true = search.kneighbors(X[rows], return_distance=False)[:, 1:]
    return lambda found: (true[:, :, None] == found[rows][:, None]).any(axis=2).mean()


def by_faiss(X: np.ndarray, k: int, recall: Recall, goal: float) -> tuple[float, str]:
    """The quicker of its exact search, and of inverted lists with the fewest probes that do."""
    rows = np.random.default_rng(1).choice(len(X), _JUDGED, replace=False)
    cells, found = int(2 * len(X) ** 0.5), np.zeros((len(X), k + 1), np.int64)

    def build():
        index = faiss.index_factory(X.shape[1], f"IVF{cells},Flat")
        index.train(X)
        index.add(X)
        return index

    building, index = timed(build, runs=1)
    while index.nprobe < cells:
        began = time.perf_counter()
        found[rows] = index.search(X[rows], k + 1)[1]
        foreseen = building + (time.perf_counter() - began) * len(X) / _JUDGED
        if recall(found) >= goal:
            break
        index.nprobe += 1 + index.nprobe // 8
    sample = timed(partial(faiss.knn, X[:_TRIED], X, k + 1), runs=1)[0]
    foreseen_exact, times = sample * len(X) / _TRIED, []
    # A search is left out if its sample shows that it would take over twice the other's time.
    if foreseen_exact <= 2 * foreseen:
        times.append((timed(partial(faiss.knn, X, X, k + 1), runs=1)[0], "faiss, exact,"))
    if foreseen <= 2 * foreseen_exact:
        lists = building + timed(partial(index.search, X, k + 1), runs=1)[0]
        times.append((lists, f"faiss, {index.nprobe} probes,"))
    return min(times)


def by_descent(
    X: np.ndarray, k: int, recall: Recall, goal: float, patience: float
) -> tuple[float, str]:
    """Longer lists raise its recall. It is not tried further once it is over ``patience``."""
    NNDescent(X[:3000], n_neighbors=k + 1, n_jobs=-1)  # compiles
    count = k + 1
    while True:
        search = partial(NNDescent, X, n_neighbors=count, n_jobs=-1, random_state=0)
        seconds, index = timed(search, runs=1)
        reached = recall(index.neighbor_graph[0][:, : k + 1])
        if reached >= goal or seconds > patience:
            return seconds, f"PyNNDescent, recall {reached:.3f},"
        count += count // 2


def run() -> Iterator[Row]:
    # faiss carries an old OpenBLAS, which falls back to these on a processor that it does not know.
    if slow := {pool.get("architecture") for pool in threadpool_info()} & {"Barcelona", "Prescott"}:
        yield Row(f"faiss ran on {slow.pop()} kernels, without AVX, which flatters manifit", "")
    noise = np.random.default_rng(0).normal(size=(70_000, 50)).astype(np.float32)
    for name, X, k in (
        ("F70", f70()[0], 90),
        ("Gaussian noise, 70,000 × 50", noise, 15),
        ("Gaussian noise, 70,000 × 50", noise, 90),
        ("F60", fashion()[0], 15),
        ("F60", fashion()[0], 90),
    ):
        search, recall = partial(manifit.neighbor_graph, n_neighbors=k, random_state=0), judge(X, k)
        search(X[:20_000])  # compiles
        seconds, graph = timed(partial(search, X))
        goal = recall(graph.indices)
        work = f"{name}, k = {k}, recall {goal:.3f}"
        goal -= 0.005  # the sample's own error
        for theirs, peer in (
            by_faiss(X, k, recall, goal),
            by_descent(X, k, recall, goal, 3 * seconds),
        ):
            yield speed(work, seconds, peer, theirs)
