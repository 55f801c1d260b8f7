"""Small data.

Every estimator that scikit-learn also has is fitted with its defaults to 200 standardised rows, and
a time is the median of nine. Classifiers get breast cancer and digits; the others get diabetes and
Friedman's first problem. The worse of the two is shown.
"""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn import datasets
from sklearn.base import is_classifier
from sklearn.preprocessing import scale
from sklearn.utils import all_estimators

import manifit
from benchmarks.measure import Row, speed, timed

PEERS = ["scikit-learn"]
_PEER_NAMES = {"LaplacianEigenmaps": "SpectralEmbedding"}


def problems() -> dict[bool, list[tuple[np.ndarray, np.ndarray]]]:
    """Two tables with classes, and two with numbers."""
    drawn = np.random.default_rng(0).permutation(442)[:200]
    loaders = datasets.load_breast_cancer, datasets.load_digits, datasets.load_diabetes
    tables = [(X[drawn], y[drawn]) for X, y in (load(return_X_y=True) for load in loaders)]
    tables.append(datasets.make_friedman1(200, 30, noise=1, random_state=0))
    tables = [(scale(X), y) for X, y in tables]
    return {True: tables[:2], False: [(X, scale(y)) for X, y in tables[2:]]}


def run() -> Iterator[Row]:
    warnings.simplefilter("ignore")
    peers, data = dict(all_estimators()), problems()
    for name in sorted(manifit.__all__):
        if (peer := peers.get(_PEER_NAMES.get(name, name))) is None:
            continue
        times = []
        for X, y in data[is_classifier(peer())]:
            if name == "LabelSpreading":
                y = np.where(np.arange(len(y)) < 50, y, -1)
            if name in ("GammaRegressor", "PoissonRegressor"):
                y = np.exp(y)
            fits = [partial(kind().fit, X, y) for kind in (getattr(manifit, name), peer)]
            fits[0]()  # compiles
            times.append([timed(fit, runs=9)[0] for fit in fits])
        ours, theirs = max(times, key=lambda pair: pair[0] - pair[1])
        yield speed(f"`{name}`", ours, "scikit-learn", theirs)
