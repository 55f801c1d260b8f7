"""Boosted trees.

LightGBM has its defaults. So has manifit, except that it grows only as many trees as reach
LightGBM's test loss. Each fit runs once, in a process of its own, whose peak memory includes the
imports. The million rows come from scikit-learn's `make_classification`.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from catboost import CatBoostRegressor
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import log_loss

from benchmarks.data import fashion
from benchmarks.measure import Row, peak_gigabytes, speed, timed
from benchmarks.tree_job import fit_and_predict
from manifit import BoostedTreesRegressor

PEERS = ["lightgbm", "catboost"]


def beside_lightgbm(name: str, X, y, X_test, y_test) -> Iterator[Row]:
    """Time LightGBM's defaults, and ours with just enough trees to reach its test loss."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "rows.npz", X, y, X_test)

        def measured(estimator: str, **parameters) -> tuple[float, float, float]:
            gigabytes, (seconds, found) = peak_gigabytes(
                fit_and_predict, estimator, parameters, path
            )
            return seconds, log_loss(y_test, found), gigabytes

        ours = partial(measured, "manifit.BoostedTreesClassifier", random_state=0)
        their_seconds, goal, their_gigabytes = measured("lightgbm.LGBMClassifier", verbose=-1)
        for trees in (50, 100, 200, 400, 600, 800, 3000):
            seconds, loss, gigabytes = ours(max_iter=trees)
            if loss <= goal:
                break
        yield speed(f"{name}, {trees} trees", seconds, "LightGBM", their_seconds)
        yield Row(
            "… test loss", f"{loss:.4f}", f"{goal:.4f}", "no higher" if loss <= goal else "higher"
        )
        yield Row("… peak memory", f"{gigabytes:.2f} GB", f"{their_gigabytes:.2f} GB")
        seconds, loss, _ = ours()
        yield Row(
            "… with every default, until it stops", f"{seconds:.3g} s", "", f"loss {loss:.4f}"
        )


def predicting() -> Row:
    X, y = make_friedman1(1_000_000, 50, noise=1, random_state=0)
    X = X.astype(np.float32)
    fixed = {"max_iter": 1000, "max_depth": 6, "n_bags": 1, "early_stopping": False}
    models = BoostedTreesRegressor(**fixed), CatBoostRegressor(verbose=0, allow_writing_files=False)
    for model in models:
        model.fit(X[:20_000], y[:20_000])
    # Each library gets the layout that it reads fastest.
    layouts = X, np.asfortranarray(X)
    ours, theirs = (min(timed(partial(m.predict, own))[0] for own in layouts) for m in models)
    return speed("predicting 1,000,000 × 50 with 1,000 trees", ours, "CatBoost", theirs)


def run() -> Iterator[Row]:
    shape = {"n_informative": 20, "n_clusters_per_class": 4, "flip_y": 0.05}
    X, y = make_classification(1_100_000, 50, random_state=0, **shape)
    (X, X_test), (y, y_test) = np.split(X.astype(np.float32), [10**6]), np.split(y, [10**6])
    yield from beside_lightgbm("1,000,000 × 50, two classes", X, y, X_test, y_test)
    yield from beside_lightgbm("F60", *fashion(), *fashion("t10k"))
    yield predicting()
