"""New rows and few labels.

Label spreading's accuracy is on the unlabelled rows, as the mean of five draws of the labels. The
tables from Rdatasets, whose classes overlap, get 20 draws, because their accuracy varies by several
points from one to the next. GraphLearning, whose methods are Poisson and Laplace learning, gets
exact neighbours and its usual Gaussian 10-neighbour graph. Each t-SNE places the new rows on its
own map.
"""

from collections.abc import Iterator, Sequence

import graphlearning
import numpy as np
import openTSNE
from scipy.stats import mode
from sklearn.datasets import load_digits
from sklearn.neighbors import NearestNeighbors

from benchmarks.data import f70, r_arrays
from benchmarks.measure import Row, difference, speed, timed
from benchmarks.quality import recall
from manifit import TSNE, LabelSpreading

PEERS = ["graphlearning", "openTSNE", "rdatasets"]
OVERLAPPING = [  # These tables' classes overlap.
    ("modeldata", "cells", "class"),
    ("modeldata", "credit_data", "Status"),
    ("modeldata", "hpc_data", "class"),
    ("mosaicData", "Weather", "city"),
    ("ISLR", "College", "Private"),
    ("Ecdat", "Computers", "cd"),
    ("AER", "CollegeDistance", "region"),
]


def spreading(
    name: str, X: np.ndarray, y: np.ndarray, counts: Sequence[int], draws: int = 5
) -> Iterator[Row]:
    distances, indices = NearestNeighbors(n_neighbors=11).fit(X).kneighbors(X)
    W = graphlearning.weightmatrix.knn(None, 10, knn_data=(indices, distances.astype(float)))
    peers = graphlearning.ssl.poisson(W), graphlearning.ssl.laplace(W)
    for count in counts:
        scores = []
        for draw in range(draws):
            rng = np.random.default_rng(100 + draw)
            given = np.concatenate(
                [rng.choice(np.flatnonzero(y == c), count, replace=False) for c in np.unique(y)]
            )
            partial = np.full(len(y), -1)
            partial[given] = y[given]
            found = [LabelSpreading(random_state=0).fit(X, partial).transduction_]
            found += [peer.fit_predict(given, y[given]) for peer in peers]
            scores.append([(labels == y)[partial < 0].mean() for labels in found])
        ours, poisson, laplace = np.mean(scores, axis=0)
        lead, peer = ours - max(poisson, laplace), f"Poisson {poisson:.3f}, Laplace {laplace:.3f}"
        yield Row(f"accuracy on {name}, {count} a class", f"{ours:.3f}", peer, f"{lead:+.3f}")


def flipped_labels() -> Row:
    X, y = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    flipped = rng.choice(len(y), round(0.05 * len(y)), replace=False)
    y[flipped] = (y[flipped] + rng.integers(1, 10, len(flipped))) % 10
    suspects = np.argsort(-LabelSpreading().fit(X, y).suspicion())[: len(flipped)]
    work = f"digits, 5% of labels flipped: flipped ones among the {len(flipped)} most suspect"
    return Row(work, str(np.isin(suspects, flipped).sum()))


def placing(X: np.ndarray, y: np.ndarray) -> Iterator[Row]:
    old, new = X[:60_000], X[60_000:]
    ours, theirs = TSNE(random_state=0).fit(old), openTSNE.TSNE(n_jobs=-1, random_state=0).fit(old)
    (seconds, placed), (peer_seconds, peer_placed) = (
        timed(lambda m=m: m.transform(new)) for m in (ours, theirs)
    )
    yield speed(
        "t-SNE `transform`, 10,000 rows of F70 onto 60,000", seconds, "openTSNE", peer_seconds
    )
    true, *found = (
        NearestNeighbors(n_neighbors=10)
        .fit(np.array(a))
        .kneighbors(np.array(b), return_distance=False)
        for a, b in ((old, new), (ours.embedding_, placed), (theirs, peer_placed))
    )
    for work, (a, b) in {
        "… 10-neighbour recall": [recall(true, near) for near in found],
        "… accuracy of the 10 neighbours' vote": [
            (mode(y[near], axis=1).mode == y[60_000:]).mean() for near in found
        ],
    }.items():
        yield difference(work, a, b)


def run() -> Iterator[Row]:
    yield from placing(*f70())
    yield flipped_labels()
    yield from spreading("digits", *load_digits(return_X_y=True), (1, 10, 100))
    yield from spreading("F70", *f70(), (1, 10, 100))
    for package, table, target in OVERLAPPING:
        X, y = r_arrays(package, table, target, 8000)
        distinct = np.sort(np.unique(X, axis=0, return_index=True)[1])  # The peer needs these.
        codes = np.unique(y[distinct], return_inverse=True)[1]
        name = f"{table}, {len(codes):,} rows"
        yield from spreading(name, X[distinct], codes, [20], draws=20)
