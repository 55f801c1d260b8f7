"""t-SNE.

Times include the neighbour search, and quality is judged with no code of ours. Recall is the share
of each row's 10 nearest neighbours that are among its 10 nearest on the map. The KL divergence of
both maps is computed exactly, on openTSNE's affinities.
"""

from collections.abc import Iterator

import numpy as np
import openTSNE
from scipy.spatial.distance import cdist
from sklearn import manifold
from sklearn.datasets import load_digits, make_blobs, make_swiss_roll

from benchmarks.data import f70, photo_patches
from benchmarks.jobs import fit_tsne
from benchmarks.measure import Row, difference, peak_gigabytes, speed, timed, timed_peer
from benchmarks.quality import recall, ten_nearest

PEERS = ["scikit-learn", "openTSNE", "scikit-learn-intelex"]


def exact_divergence(P, Y: np.ndarray) -> float:
    blocks = np.array_split(Y, len(Y) // 16)
    normaliser = sum((1 / (1 + cdist(b, Y, "sqeuclidean"))).sum() for b in blocks) - len(Y)
    P = P.tocoo()
    inverse = 1 + ((Y[P.row] - Y[P.col]) ** 2).sum(axis=1)
    return (P.data * np.log(np.maximum(P.data, 1e-300) * inverse * normaliser)).sum()


def beside_peers(name: str, X: np.ndarray, with_intelex: bool = False) -> Iterator[Row]:
    fit_tsne(X[:5000])  # compiles
    seconds, ours = timed(lambda: fit_tsne(X))
    peer_seconds, theirs = timed_peer(lambda: openTSNE.TSNE(n_jobs=-1, random_state=0).fit(X))
    yield speed(name, seconds, "openTSNE", peer_seconds)
    true, maps = ten_nearest(X), [np.array(Y, float) for Y in (ours, theirs)]
    our_recall, their_recall = (recall(true, ten_nearest(Y)) for Y in maps)
    yield difference("… 10-neighbour recall", our_recall, their_recall)
    a, b = (exact_divergence(theirs.affinities.P, Y) for Y in maps)
    yield Row("… KL divergence", f"{a:.4f}", f"{b:.4f}", f"{a / b - 1:+.1%}")
    if with_intelex:
        from sklearnex.manifold import TSNE

        peer_seconds, theirs = timed_peer(lambda: TSNE(n_jobs=-1, random_state=0).fit_transform(X))
        yield speed(name, seconds, "intelex", peer_seconds)
        yield difference("… 10-neighbour recall", our_recall, recall(true, ten_nearest(theirs)))


def run() -> Iterator[Row]:
    X = f70()[0]
    yield from beside_peers("F70", X, with_intelex=True)
    peak = peak_gigabytes(fit_tsne, X)[0]
    yield Row("… peak memory of the process", f"{peak:.2f} GB")
    theirs = timed(lambda: manifold.TSNE(n_jobs=-1, random_state=0).fit_transform(X[:10_000]))[0]
    yield speed(
        "10,000 rows of F70", timed(lambda: fit_tsne(X[:10_000]))[0], "scikit-learn", theirs
    )
    sizes = np.geomspace(50, 5000, 20).astype(int)
    for name, other in {
        "digits": load_digits().data,
        "photo patches": photo_patches(20_000),
        "Swiss roll": make_swiss_roll(30_000, noise=0.1, random_state=0)[0],
        "20 unequal clusters": make_blobs(sizes, 30, random_state=0)[0],
    }.items():
        yield from beside_peers(f"{name}, {len(other):,} × {other.shape[1]}", other)
