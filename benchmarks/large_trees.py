"""Trees on a Dask cluster.

The rows are overlapping clusters in 20 of the columns, with 2.5% of the labels wrong, and lie in
eight blocks on two worker processes of one thread each. LightGBM has its defaults, and manifit just
enough trees to reach its test loss. Times include the binning. The client's memory is that of a new
process.

The cluster is slower than one process on the same cores, because for each tree the leading worker
waits for round trips that carry histograms.
"""

import os
import warnings
from collections.abc import Iterator
from functools import partial

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait
from lightgbm import DaskLGBMClassifier
from sklearn.metrics import log_loss

from benchmarks.measure import Row, peak_gigabytes, speed, timed
from manifit import BoostedTreesClassifier

PEERS = ["dask", "distributed", "lightgbm"]
_ROWS, _BLOCKS, _TEST_ROWS = 5_000_000, 8, 500_000
_MOST_TREES = 400  # in the comparison with one process
_CLUSTER = {"dashboard_address": "127.0.0.1:0", "host": "127.0.0.1", "silence_logs": 50}


def block(seed: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Eight overlapping clusters in 20 of 50 columns, four to a class, with 2.5% wrong labels."""
    shape, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    centres, mixes = shape.choice([-1, 1], (8, 20)), shape.uniform(-1, 1, (8, 20, 20))
    X, cluster = rng.standard_normal((rows, 50), np.float32), rng.integers(8, size=rows)
    for at in range(8):
        X[cluster == at, :20] = X[cluster == at, :20] @ mixes[at] + centres[at]
    return X, (cluster % 2) ^ (rng.random(rows) < 0.025)


def on_workers(client: Client, rows: int) -> tuple[da.Array, da.Array]:
    """Make the blocks on the workers, half on each."""
    size, workers, Xs, ys = rows // _BLOCKS, sorted(client.nthreads()), [], []
    for seed in range(_BLOCKS):
        X, y = client.persist(
            [*dask.delayed(block, nout=2)(seed, size)], workers=[workers[seed % 2]]
        )
        wait([X, y])
        Xs.append(da.from_delayed(X, (size, 50), np.float32))
        ys.append(da.from_delayed(y, (size,), int))
    return da.concatenate(Xs), da.concatenate(ys)


def fit_as_client(address: str, rows: int) -> None:
    with Client(address) as client:
        BoostedTreesClassifier(max_iter=8).fit(*on_workers(client, rows))


def run(rows: int = _ROWS, most_trees: int = _MOST_TREES) -> Iterator[Row]:
    warnings.simplefilter("ignore")
    X_test, y_test = block(_BLOCKS, _TEST_ROWS)
    name, threads = f"{rows:,} × 50 on two workers", max(len(os.sched_getaffinity(0)) // 2, 1)

    def ours(data: tuple, trees: int, runs: int = 1) -> tuple[float, float]:
        model = BoostedTreesClassifier(max_iter=trees, random_state=0)
        seconds = timed(partial(model.fit, *data), runs)[0]
        return seconds, log_loss(y_test, model.predict_proba(X_test))

    cluster = LocalCluster(n_workers=2, threads_per_worker=threads, memory_limit=0, **_CLUSTER)
    with cluster, Client(cluster) as client:
        spread = on_workers(client, rows)
        ours(spread, 1)  # loads the kernels
        peer = DaskLGBMClassifier(verbose=-1)
        their_seconds = timed(partial(peer.fit, *spread), runs=1)[0]
        goal = log_loss(y_test, peer.to_local().predict_proba(X_test))
        for trees in (25, 50, 75, 100, 200, 400):
            seconds, loss = ours(spread, trees)
            if loss <= goal:
                break
        yield speed(f"{name}, {trees} trees", seconds, "lightgbm.dask", their_seconds)
        yield Row(
            "… test loss", f"{loss:.4f}", f"{goal:.4f}", "no higher" if loss <= goal else "higher"
        )
        seconds, loss = ours(spread, most_trees)
        del spread
        few, many = (
            peak_gigabytes(fit_as_client, cluster.scheduler_address, count)[0]
            for count in (rows // 5, rows)
        )
    blocks = [block(seed, rows // _BLOCKS) for seed in range(_BLOCKS)]
    whole = tuple(np.concatenate(own) for own in zip(*blocks, strict=True))
    ours((X_test[:1000], y_test[:1000]), 1)
    alone, alone_loss = ours(whole, most_trees)
    ratio, change = seconds / alone, loss / alone_loss - 1
    times = f"{seconds:.3g} s", f"one process {alone:.3g} s", f"{ratio:.2f}× its time"
    yield Row(f"{name}, {most_trees} trees", *times)
    yield Row("… test loss", f"{loss:.4f}", f"{alone_loss:.4f}", f"{change:+.2%}")
    yield Row(
        "… the client's peak memory", f"{many:.2f} GB", f"{few:.2f} GB on a fifth of the rows"
    )
