"""The README's headline rows, as a processor without AVX-512 would run them.

``__main__`` starts this suite's process with the variables that hold each library to AVX2.
"""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import umap
from sklearnex import linear_model
from sklearnex.svm import SVC

import manifit
from benchmarks import neural, svm, trees, tsne
from benchmarks.data import f70, fashion
from benchmarks.jobs import fit_tsne
from benchmarks.measure import Row, speed, timed
from manifit._runtime.cpu import LEVEL

PEERS = ["scikit-learn-intelex", "umap-learn", "lightgbm", "torch"]


def maps() -> Iterator[Row]:
    X = f70()[0]
    fit_tsne(X)  # compiles
    yield speed("t-SNE, F70", timed(partial(fit_tsne, X))[0], "intelex", tsne.intelex_seconds(X))
    models = manifit.UMAP(random_state=0), umap.UMAP(n_jobs=-1)
    for model in models:
        model.fit(X[:5000])  # compiles
    ours, theirs = (timed(partial(model.fit, X))[0] for model in models)
    yield speed("UMAP, F70", ours, "umap-learn", theirs)


def linear_models() -> Iterator[Row]:
    X, y = fashion()
    for work, name, rows, options in (
        ("least squares, F60, float64", "LinearRegression", X.astype(np.float64), {}),
        ("logistic, F60, the default fit", "LogisticRegression", X, {"max_iter": 600}),
    ):
        models = getattr(manifit, name)(), getattr(linear_model, name)(**options)
        ours, theirs = (timed(partial(model.fit, rows, y))[0] for model in models)
        yield speed(work, ours, "intelex", theirs)


def run() -> Iterator[Row]:
    assert LEVEL == "x86-64-v3", LEVEL
    warnings.simplefilter("ignore")
    yield from maps()
    yield from linear_models()
    others = [
        *svm.images(60_000, "intelex", SVC, (0, 0)),
        *trees.beside_lightgbm("boosted trees, F60", *fashion(), *fashion("t10k")),
    ]
    yield from (row._replace(target="", met=True) for row in others)
    ours = timed(partial(neural.wide, manifit, 0))[0]
    theirs = timed(partial(neural.by_torch, *fashion(), 0))[0]
    yield speed("MLP, F60, 256 hidden units, 5 epochs", ours, "PyTorch", theirs)
