"""Linear support vector machines.

LIBLINEAR has its defaults, so it stops at 1,000 passes. manifit's tolerance is tightened until its
objective, recomputed in NumPy, is as low.
"""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn import datasets, svm

import manifit
from benchmarks.data import documents, fashion
from benchmarks.measure import Row, speed, timed
from tests.svm.objectives import primal_objective

PEERS = ["scikit-learn"]


def linear(name: str, X, y: np.ndarray, loss: str) -> Iterator[Row]:
    """Ours at its default, unless LIBLINEAR's default ends lower."""
    slower, peer = timed(partial(svm.LinearSVC(loss=loss, random_state=0).fit, X, y))
    goal = primal_objective(peer, X, y)
    for tol in manifit.LinearSVC().tol / 10.0 ** np.arange(6):
        seconds, ours = timed(partial(manifit.LinearSVC(loss=loss, tol=tol).fit, X, y))
        if (reached := primal_objective(ours, X, y)) <= goal * (1 + 1e-6):
            break
    yield speed(f"`LinearSVC`, {loss.replace('_', ' ')}, {name}", seconds, "LIBLINEAR", slower)
    yield Row("… its objective", f"{reached:.7g}", f"{goal:.7g}", f"{reached / goal - 1:+.0e}")


def run() -> Iterator[Row]:
    warnings.simplefilter("ignore")
    tall = datasets.make_classification(200_000, 100, n_informative=30, random_state=0)
    yield from linear("200,000 × 100", *tall, "squared_hinge")
    for loss in ("squared_hinge", "hinge"):
        yield from linear("F60", *fashion(), loss)
        yield from linear("40,000 × 100,000 documents", *documents(), loss)
