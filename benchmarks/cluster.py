"""Linear models on a Dask cluster.

The cluster is a `LocalCluster` with a process for each core, and eight partitions already in its
memory. Dask-ML gets the quickest of its L-BFGS, Newton and ADMM solvers, cut off at about the
fewest iterations that come within 0.01% of manifit's objective. A solver is given up once it takes
three times as long as manifit. The manual estimates the cost on 100 workers from the last rows.
"""

import pickle
import warnings
from collections.abc import Iterator
from functools import partial
from unittest import mock

import cloudpickle
import dask.array as da
import numpy as np
from dask_ml import linear_model
from distributed import Client, LocalCluster, wait

import manifit
from benchmarks.data import fashion
from benchmarks.measure import Row, speed, timed
from manifit._rows.partitions import PartitionedRows

PEERS = ["dask", "dask-ml", "dask-glm"]
_LEVEL = 1e-4  # objectives this near count as the same
_PATIENCE = 3  # times our own time


def objective(model, X: np.ndarray, y: np.ndarray) -> float:
    """With C = 1. Dask-ML would penalise an intercept, so neither side has one."""
    coef = np.ravel(model.coef_)
    return np.logaddexp(0, (1 - 2 * y) * (X @ coef)).sum() + coef @ coef / 2


def on_cluster(*arrays: np.ndarray) -> list[da.Array]:
    kept = [da.from_array(a, (-(-len(a) // 8), *a.shape[1:]), name=False).persist() for a in arrays]
    wait(kept)
    return kept


def beside_dask_ml(name: str, X: np.ndarray, y: np.ndarray) -> Iterator[Row]:
    spread = on_cluster(X, y)
    ours = manifit.LogisticRegression(fit_intercept=False).fit(*spread)  # compiles
    seconds = timed(partial(ours.fit, *spread))[0]
    goal = objective(ours, X, y)

    def attempts(solver: str) -> Iterator[tuple[bool, float, float, str]]:
        """With ever more iterations, until it is level or has had its time."""
        for steps in np.unique(np.geomspace(2, 2048, 21).round().astype(int)):
            peer = linear_model.LogisticRegression(
                solver=solver, fit_intercept=False, max_iter=steps, tol=1e-12
            )
            theirs = timed(partial(peer.fit, *spread), runs=1)[0]
            reached = objective(peer, X, y)
            yield not reached <= goal * (1 + _LEVEL), theirs, reached, solver
            if reached <= goal * (1 + _LEVEL) or theirs > _PATIENCE * seconds:
                return

    last = [[*attempts(solver)][-1] for solver in ("lbfgs", "newton", "admm")]
    short, theirs, reached, solver = min(last)
    peer = f"Dask-ML ({solver}), still short after" if short else f"Dask-ML ({solver})"
    yield speed(f"logistic regression, {name}", seconds, peer, theirs)
    yield Row("… its objective", f"{goal:.7g}", f"{reached:.7g}", f"{goal / reached - 1:+.0e}")


def traffic(model, X: da.Array, y: da.Array) -> Row:
    reduce, sizes = PartitionedRows.reduce, []

    def measured(rows, *args, **options):
        result = reduce(rows, *args, **options)
        sizes.append((len(cloudpickle.dumps(args)), len(pickle.dumps(result))))
        return result

    with mock.patch.object(PartitionedRows, "reduce", measured):
        model.fit(X, y)
    out, back = np.max(sizes, axis=0) / 1e3
    work = f"`{type(model).__name__}`, 100 columns: passes; the most kB to and from a partition"
    return Row(work, f"{len(sizes)}; {out:.0f} and {back:.0f}")


def run() -> Iterator[Row]:
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_000_000, 100)) @ (np.eye(100) + 0.1 * rng.normal(size=(100, 100)))
    score = X @ rng.normal(size=100) / 5 + rng.logistic(size=len(X))
    pixels, labels = fashion()
    options = {"dashboard_address": "127.0.0.1:0", "host": "127.0.0.1", "silence_logs": 50}
    with LocalCluster(threads_per_worker=1, **options) as cluster, Client(cluster):
        yield from beside_dask_ml("1,000,000 × 100", X, (score > 0).astype(float))
        tops = np.isin(labels, (0, 2, 4, 6)).astype(float)
        yield from beside_dask_ml("F60's tops against the rest", pixels.astype(float), tops)
        rows, numbers, classes = on_cluster(X, score, score > 0)
        for model in (manifit.LinearRegression(), manifit.Ridge(), manifit.Lasso(0.01)):
            yield traffic(model, rows, numbers)
        yield traffic(manifit.LogisticRegression(), rows, classes)
        yield traffic(manifit.PCA(5), rows, None)
