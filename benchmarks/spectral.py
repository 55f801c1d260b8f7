"""LLE and eigenmaps.

Times include the neighbour search; k is 12 for LLE and 15 for eigenmaps. Two maps by LLE are
equally good if their sums of eigenvalues are equal. scikit-learn's only sparse solver for LLE is
ARPACK. For eigenmaps of F70, ARPACK's factorisation is far slower than multigrid and is not run.
"""

import warnings
from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.linalg import subspace_angles
from scipy.stats import spearmanr
from sklearn import manifold
from sklearn.datasets import make_s_curve, make_swiss_roll

from benchmarks.data import f70
from benchmarks.jobs import time_lle
from benchmarks.measure import Row, peak_gigabytes, speed, timed, timed_peer
from manifit import LaplacianEigenmaps, LocallyLinearEmbedding

PEERS = ["scikit-learn", "pyamg"]
PEER = {"n_jobs": -1, "random_state": 0}


def lle(name: str, X: np.ndarray) -> Iterator[Row]:
    seconds, ours = timed(lambda: LocallyLinearEmbedding(n_neighbors=12, random_state=0).fit(X))
    peer = manifold.LocallyLinearEmbedding(n_neighbors=12, eigen_solver="arpack", **PEER)
    yield speed(f"LLE, {name}", seconds, "scikit-learn", timed_peer(lambda: peer.fit(X))[0])
    # The peer's own figure carries the rounding of M, so both maps are scored on one matrix.
    a, b = (((Y - ours.weights_ @ Y) ** 2).sum() for Y in (ours.embedding_, peer.embedding_))
    yield Row("… sum of the eigenvalues", f"{a:.6e}", f"{b:.6e}", f"{a / b - 1:+.0e}")


def eigenmaps(name: str, X: np.ndarray, solvers: list[str]) -> Iterator[Row]:
    seconds, ours = timed(
        lambda: LaplacianEigenmaps(n_neighbors=15, random_state=0).fit_transform(X)
    )
    for solver in solvers:
        # scikit-learn counts a row among its own neighbours.
        peer = manifold.SpectralEmbedding(n_neighbors=16, eigen_solver=solver, **PEER)
        peer_seconds, theirs = timed_peer(lambda peer=peer: peer.fit_transform(X))
        yield speed(f"eigenmaps, {name}", seconds, f"scikit-learn ({solver})", peer_seconds)
        angle = np.degrees(subspace_angles(ours, theirs).max())
        yield Row("… angle between the two maps", f"{angle:.2f}°")


def automatic_k() -> Iterator[Row]:
    for name, make, noise in (("rolls", make_swiss_roll, 0.2), ("S-curves", make_s_curve, 0.05)):
        found = []
        for n, seed in product((1000, 2000, 5000, 20_000), (10, 11, 12)):
            X, along = make(n, noise=noise, random_state=seed)
            with warnings.catch_warnings(action="ignore"):
                Y = LocallyLinearEmbedding(n_neighbors="auto", random_state=0).fit_transform(X)
            found.append(max(abs(spearmanr(axis, along).statistic) for axis in Y.T))
        work = (
            f"automatic k, 12 {name} of 1,000 to 20,000 rows, noise {noise}: least rank correlation"
        )
        yield Row(work, f"{min(found):.4f}")


def run() -> Iterator[Row]:
    X, roll = f70()[0], make_swiss_roll(100_000, random_state=0)[0]
    for data in (X, roll):  # compiles
        LaplacianEigenmaps().fit(data[:30_000])
    time_lle(X[:30_000])
    yield from lle("Swiss roll of 100,000 rows", roll)
    yield from lle("10,000 rows of F70", X[:10_000])
    peak, seconds = peak_gigabytes(time_lle, X)
    yield Row("LLE, F70", f"{seconds:.3g} s")
    yield Row("… peak memory of the process", f"{peak:.2f} GB")
    yield from eigenmaps("F70", X, ["amg"])
    yield from eigenmaps("the roll", roll, ["amg", "arpack"])
    yield from automatic_k()
